"""Read, clean, split and index a dataset in Spark, and write it for the executors."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from pyspark.sql import DataFrame, SparkSession

from recspark.data import pairs
from recspark.data.clean import Cleaned, clean
from recspark.data.config import Dataset, SplitConfig
from recspark.data.prepared import Prepared
from recspark.data.reading.read import blaming
from recspark.data.split import Side, divide, in_fold
from recspark.data.survey import Survey
from recspark.settings import InputError, digest
from recspark.storage import Location

ROWS_A_PARTITION = 1_000_000


def prepare(spark: SparkSession, dataset: Dataset, split: SplitConfig | None, seed: int, folder: Location) -> Prepared:
    """Without a `split`, every row is for training."""
    carves = split is not None and not dataset.validation
    if split and split.method == "kfold" and dataset.validation:
        raise InputError(f"{dataset.name}: kfold makes its own validation sets, so it takes no validation file")
    cleaned = clean(spark, dataset, f"split.method {split.method}" if split and carves and split.needs_times else None)
    with blaming(dataset.name), ExitStack() as cleanup, ThreadPoolExecutor(1) as background:
        cleanup.callback(cleaned.cached.unpersist)
        rows = cleaned.rows if split else cleaned.rows.withColumn("side", cleaned.rows["side"] * 0)
        if split and carves:
            rows = divide(rows, split, seed, with_test=not dataset.test, end=cleaned.as_of)
        if dataset.k_core or dataset.min_rating is not None or (split and split.method in ("per_user", "leave_last")):
            cleanup.callback(rows.persist().unpersist)  # these sort the rows, which is dear to repeat
        survey = background.submit(Survey.of, rows, cleaned.sources, dataset)
        for fold in range(split.fold_count if split else 1):
            kept = in_fold(rows.where("kept"), fold)
            pairs.index(kept).write.parquet(Prepared.folder_of(folder, fold, "ids").for_spark)
            prepared = _describe(dataset, split, seed, survey.result(), cleaned, folder)
            _write_pairs(kept, prepared.at(fold))
    return prepared


def _write_pairs(rows: DataFrame, prepared: Prepared) -> None:
    partitions = max(rows.sparkSession.sparkContext.defaultParallelism, prepared.rows // ROWS_A_PARTITION)
    indexed = pairs.with_indices(rows, prepared).repartition(partitions, "user")
    pairs.merge_repeats(indexed, prepared.unrated > 0).write.parquet(prepared.pairs_folder.for_spark)


def _describe(
    dataset: Dataset, split: SplitConfig | None, seed: int, survey: Survey, cleaned: Cleaned, folder: Location
) -> Prepared:
    total = sum(survey.sides.values())
    wanted = [Side.TRAIN] if split is None else [Side.TRAIN, Side.TEST] if split.fold_count > 1 else list(Side)
    for side in wanted:
        if not survey.sides[side]:
            filtered = f", after filters left out {survey.filtered:,}" if survey.filtered else ""
            raise InputError(f"the {side.name.lower()} side is empty; the data has {total:,} ratings in all{filtered}")
    threshold = dataset.relevance_threshold if survey.scale else None
    if survey.scale and threshold is None:
        threshold = survey.scale[0] + 0.75 * (survey.scale[1] - survey.scale[0])
    split = split or SplitConfig()
    return Prepared(
        name=dataset.name,
        folder=folder,
        fingerprint=digest(survey.fingerprint, split.fold_count),
        rows=total,
        unrated=survey.unrated,
        scale=survey.scale,
        threshold=threshold,
        time_range=survey.time_range,
        drop_cold=split.drop_cold,
        exclude_seen=dataset.exclude_seen is not False,
        sample=(split.sample_users, seed) if split.sample_users else None,
        folds=split.fold_count,
        skipped=survey.skipped,
        filtered=survey.filtered,
        as_of=cleaned.as_of,
        version=dataset.version,
        how={source.name: source.how for source in cleaned.sources},
    )
