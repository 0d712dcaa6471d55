"""A prepared dataset: where it is, what it counts, and how DataFrames and the executors' arrays get at it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from recspark.data.matrices import join_shards
from recspark.data.numbering import FILTERED, Numbering
from recspark.data.shards import Array, Shards, Side, read_table
from recspark.data.targets import Judging, View
from recspark.data.views import Stage, Viewpoint, Views
from recspark.ids import indices_in
from recspark.settings import digest
from recspark.spark import mapped
from recspark.storage import Location
lazy from recspark.data.rules import barred_items, blocked_pairs, capped_groups, with_blocked_users
lazy from recspark.evaluation.evidence import Split
lazy from recspark.evaluation.rules import ListRules
lazy from recspark.models.ratings import Log, Ratings

CATALOGUE, BLOCKED = "catalogue.arrow", "blocked.arrow"


@dataclass(frozen=True)
class StageSummary:
    """`users` and `items` are those in training."""

    users: int
    items: int
    training_rows: int
    held_out_rows: int
    relevant_rows: int
    cold_rows: int
    repeat_rows: int
    """Held-out pairs that are also in training."""
    dropped_rows: int
    """Those repeats under `exclude_seen`, and the cold pairs under `drop_cold`."""
    unasked_rows: int
    """Those of the queries beyond a user's limit."""
    given_rows: int
    """Events that no model trains on, and that all the queries of their user see."""
    parts: tuple[str, ...]
    sizes: dict[str, list[list[int]]]
    """The pairs of each view, by shard and group."""


@dataclass(frozen=True)
class Reading:
    """How a row became an event. A saved model reads a request's history in the same way."""

    counts: bool = False
    weights: dict[str, float] | None = None
    """By type of event."""
    ruling_types: list[str] | None = None
    """The only types of event that keep an item off a list, if `exclude_seen` names them."""
    min_rating: float | None = None
    unrated: list[float] = field(default_factory=list)
    """The numbers that mean not rated."""


@dataclass(frozen=True)
class CatalogueFacts:
    version: str
    """A digest of its content."""
    rows: int
    has_titles: bool
    features: list[str]
    lacking: int = 0
    """The items that have events, and that it lacks."""


@dataclass(frozen=True)
class RuleFacts:
    version: str
    """A digest of all that the rules allow."""
    bars: bool
    blocks: bool
    at_most: dict[str, int]
    fills: bool


def cell_key(name: str) -> str:
    """What the catalogue's table calls one of the source's columns."""
    return f"cell {name}"


@dataclass(frozen=True)
class Prepared:
    """Shards under `folder`, with their sides and numbering."""

    name: str
    folder: Location
    fingerprint: str
    rows: int
    """Before repeats are merged."""
    unrated: int
    scale: tuple[float, float] | None
    threshold: float | None
    time_range: tuple[float, float] | None
    drop_cold: bool
    exclude_seen: bool = True
    sample: tuple[int, int] | None = None
    """How many users are ranked, and the seed that draws them."""
    folds: int = 1
    fold: int = 0
    skipped: int = 0
    filtered: int = 0
    as_of: float | None = None
    version: int | None = None
    committed: int | None = None
    """The version of the Delta table that was read, and its time."""
    reading: Reading = field(default_factory=Reading)
    refresh: float | None = None
    """The seconds of a period, 0 for each event, or None for never."""
    starts: tuple[float, float] = (0, 0)
    """Of the first period of validation, and of test."""
    refit: bool = True
    given: float | None = None
    """Under a split by users, the share of a held-out user's pairs that is their history."""
    catalogue: CatalogueFacts | None = None
    rules: RuleFacts | None = None
    first_day_share: float = 0
    """Of the test rows, those that come within a day of their user's first."""
    return_share: float = 0
    """Those for an item that the user had before."""
    ends_at_validation: bool = False
    """Then its test stage is the validation stage, so that a winner can be saved as it was before validation."""
    how: dict[str, str] = field(default_factory=dict)
    """How each source was read."""
    suits_time_split: bool = False
    expires: float | None = None
    """When a row that was skipped for lying in the future will no longer do so."""
    shard_numbers: tuple[int, ...] = ()
    user_counts: list[list[list[int]]] = field(default_factory=list)
    """By shard, fold and group."""
    item_counts: list[list[int]] = field(default_factory=list)
    """By fold and group."""
    summaries: dict[str, StageSummary] = field(default_factory=dict)

    @property
    def identity(self) -> tuple[object, ...]:
        """All about it that decides a result."""
        queries = self.reading.ruling_types, self.refresh, self.refresh and self.starts, self.refit, self.given
        lists = self.exclude_seen, self.rules and self.rules.version, bool(self.catalogue and self.catalogue.has_titles)
        rows = self.fingerprint, self.threshold, self.drop_cold, self.sample, self.ends_at_validation
        return self.name, rows, queries, lists

    @property
    def date(self) -> datetime | None:
        """`as_of`, or else the time of its newest row."""
        seconds = self.as_of or (self.time_range and self.time_range[1])
        return datetime.fromtimestamp(seconds, UTC) if seconds and 0 < seconds < 1e11 else None

    @property
    def repeats_stay(self) -> bool:
        """Whether a list may hold an item that the user has already met."""
        return not self.exclude_seen or self.reading.ruling_types is not None

    def at(self, fold: int) -> Self:
        return replace(self, fold=fold)

    def stage_name(self, stage: Stage) -> str:
        return f"{'validation' if self.ends_at_validation else stage}-{self.fold}"

    def summary(self, stage: Stage) -> StageSummary:
        return self.summaries[self.stage_name(stage)]

    @property
    def shards(self) -> Shards:
        return Shards(self.folder, self.shard_numbers)

    @property
    def numbering(self) -> Numbering:
        return Numbering(self.shards, self.fold, np.array(self.user_counts)[:, self.fold].T)

    @property
    def active_users(self) -> int:
        """Those with an event that the filters kept. They come first."""
        return int(self.numbering.user_counts[:FILTERED].sum())

    def viewpoint(self, stage: Stage) -> Viewpoint:
        held_out = Side.TEST if stage == "test" and not self.ends_at_validation else Side.VALIDATION
        numbering, before = self.numbering, held_out if self.refit else Side.VALIDATION
        n_users, n_items = int(numbering.user_counts[:before].sum()), sum(self.item_counts[self.fold][:before])
        ruling = None if self.exclude_seen else list[int]()
        if self.reading.ruling_types:
            ruling = [list(self.reading.weights or ()).index(name) for name in self.reading.ruling_types]
        judging = Judging(n_users, n_items, self.threshold, self.drop_cold)
        return Viewpoint(
            numbering, judging, before, held_out, ruling, self.refresh, self.starts[held_out - 1], bool(self.catalogue)
        )

    def id_list(self, role: str) -> pa.Array:
        """The ids in order of their indices, for `role` user or item."""
        if role == "item":
            return self.numbering.items
        users = self.numbering.users
        return (
            with_blocked_users(users, read_table(self.folder / BLOCKED)) if self.rules and self.rules.blocks else users
        )

    def catalogue_table(self) -> pa.Table | None:
        """With each row's `index` among the items."""
        if not self.catalogue:
            return None
        table = read_table(self.folder / CATALOGUE)
        return table.append_column("index", [indices_in(self.id_list("item"), table["item"].combine_chunks())])

    def titles(self) -> pa.Array | None:
        """In order of index. An item that the catalogue lacks has none."""
        if not (self.catalogue and self.catalogue.has_titles):
            return None
        table = read_table(self.folder / CATALOGUE)
        return table["title"].take(pc.index_in(self.id_list("item"), table["item"].combine_chunks())).combine_chunks()

    def ids(self, spark: SparkSession, role: str) -> DataFrame:
        """`id` and `index`."""

        def users(place: int) -> list[Array | pa.Array]:
            return [self.shards[place].users["id"].combine_chunks(), self.numbering.user_indices(place)]

        def items(_: int) -> list[Array | pa.Array]:
            return [ids := self.numbering.items, np.arange(len(ids), dtype=np.int32)]

        parts, columns = (len(self.shards), users) if role == "user" else (1, items)
        return _frame(spark, parts, columns, {"id": pa.string(), "index": pa.int32()})

    def training_rows(self, spark: SparkSession, stage: Stage) -> DataFrame:
        """`user`, `item` and `value`, for cluster models. Each task reads one shard."""

        def columns(place: int) -> list[Array | pa.Array]:
            train = Views(self.viewpoint(stage), place, self.shards[place]).matrices()[0]["train"]
            return [train["users"], train["items"], train["values"]]

        return _frame(spark, len(self.shards), columns, {"user": pa.int32(), "item": pa.int32(), "value": pa.float32()})

    def load(self, stage: Stage, with_new_items: bool = False) -> Split:
        """The stage as arrays. Call it on an executor.

        `with_new_items` adds the items that training lacks, if a catalogue says anything about them.
        """
        build = partial(join_shards, self.viewpoint(stage), self.summary(stage).sizes)
        arrays = mapped.build_once(self.folder, digest(self.stage_name(stage), self.identity), build)
        return self._split(arrays, stage, with_new_items and bool(self.catalogue))

    def load_piece(self, stage: Stage, places: range) -> Split:
        """As `load`, for the users of these shards alone. It is held in memory, and leaves nothing on the executor."""
        arrays = dict[str, Array]()

        def allocate(name: str, shape: tuple[int, ...], kind: Any) -> Array:
            return arrays.setdefault(name, np.empty(shape, kind))

        join_shards(self.viewpoint(stage), self.summary(stage).sizes, allocate, places)
        split = self._split(arrays, stage, is_wide=False)
        return replace(split, rules=split.rules.of_users(self.numbering.indices_in(places)))

    def _split(self, arrays: dict[str, Array], stage: Stage, is_wide: bool) -> Split:
        n_items = len(self.id_list("item")) if is_wide else self.summary(stage).items

        def view(name: str) -> View:
            return {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}

        def ratings(name: str) -> Ratings:
            pairs = Ratings.of(view(name), n_items, self.scale)
            return pairs.joined(ratings(f"new_{name}")) if is_wide and f"new_{name}.items" in arrays else pairs

        log = Log(ratings("events"), arrays.get("events.types")) if "events.items" in arrays else None
        train = replace(
            ratings("train"),
            unrated=ratings("unrated") or None,
            seen_only=ratings("seen_only") or None,
            excluded=ratings("excluded") if self.reading.ruling_types else None,
            relevant_from=self.threshold,
            log=log,
        )
        split = Split.of(train, view("held_out"), view("fresh"), self.threshold, self.exclude_seen, self.sample)
        return replace(split, rules=self.list_rules(n_items))

    def list_rules(self, n_items: int) -> ListRules:
        """For a model of this many items. Call it on an executor."""
        if not (rules := self.rules):
            return ListRules()

        def build(allocate: mapped.Allocate) -> None:
            catalogue, items, arrays = self.catalogue_table(), self.id_list("item"), dict[str, Array]()
            if catalogue and rules.bars:
                arrays |= barred_items(catalogue, items)
            if catalogue and rules.at_most:
                cells = [(catalogue[cell_key(name)], limit) for name, limit in rules.at_most.items()]
                arrays |= capped_groups(cells, catalogue["index"].to_numpy(), len(items))
            if rules.blocks:
                arrays |= blocked_pairs(read_table(self.folder / BLOCKED), self.id_list("user"), items)
            for name, array in arrays.items():
                allocate(name, array.shape, array.dtype)[...] = array

        return ListRules(mapped.build_once(self.folder, f"rules-{self.fold}", build), rules.fills).within(n_items)

    def test_events(self, whole: bool) -> View:
        """What the test stage does not train on or, if `whole`, all the events of data that was not split."""
        point = self.viewpoint("test")
        if whole:
            start = self.time_range[0] if self.time_range else 0
            point = replace(point, trains_before=Side.TRAIN, held_out=Side.TRAIN, start=start)
        parts = [Views(point, place, self.shards[place]).later() for place in range(len(self.shards))]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _frame(
    spark: SparkSession, parts: int, columns: Callable[[int], list[Array | pa.Array]], types: dict[str, pa.DataType]
) -> DataFrame:
    schema = pa.schema(types)

    def batches(numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in numbers:
            for part in batch["id"].to_pylist():
                yield from pa.table(columns(part), schema.names).cast(schema).to_batches(mapped.ROWS_AT_ONCE)

    return spark.range(parts, numPartitions=parts).mapInArrow(batches, from_arrow_schema(schema))
