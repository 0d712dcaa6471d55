"""Training data in pieces, so that one piece of code fits a model in a task or across a cluster.

In a task there is one piece, which has all the users. Across a cluster each piece has some, and each step that visits
the pieces is a Spark stage.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

from recspark.models.base import Checkpoint, Resources, State, TaskModel
from recspark.models.likes import LikesModel, likes_in
from recspark.models.ratings import Array, Ratings


class Pieces[T](ABC):
    n_users: int
    n_items: int
    """Of all the pieces together."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, number: int) -> T:
        """For work on one piece that must see the others. It is read anew each time."""

    def __iter__(self) -> Iterator[T]:
        return (self[number] for number in range(len(self)))

    @abstractmethod
    def map[U](self, work: Callable[[T], U]) -> Pieces[U]:
        """`work` may run again at each visit, unless the result is `kept`."""

    @abstractmethod
    def kept(self) -> Pieces[T]: ...

    @abstractmethod
    def gather[R](self, work: Callable[[T], R]) -> Iterator[R]:
        """A result from each piece, in order."""

    @abstractmethod
    def first[R](self, work: Callable[[T], R]) -> R:
        """A result that any piece would give."""

    @abstractmethod
    def by_item[U, V](self, cut: Callable[[T, list[range]], list[U]], join: Callable[[list[U]], V]) -> Pieces[V]:
        """A piece for each range of items. `cut` gives a piece's part of each range, and `join` has a range's parts."""

    def total[R](self, work: Callable[[T], R]) -> R:
        return reduce(operator.add, self.gather(work))


@dataclass
class OnePiece[T](Pieces[T]):
    piece: T
    n_users: int
    n_items: int

    @staticmethod
    def of(train: Ratings) -> OnePiece[Ratings]:
        return OnePiece(train, train.n_users, train.n_items)

    def __len__(self) -> int:
        return 1

    def __getitem__(self, number: int) -> T:
        return self.piece

    def map[U](self, work: Callable[[T], U]) -> Pieces[U]:
        return OnePiece(work(self.piece), self.n_users, self.n_items)

    def kept(self) -> Pieces[T]:
        return self

    def gather[R](self, work: Callable[[T], R]) -> Iterator[R]:
        yield work(self.piece)

    def first[R](self, work: Callable[[T], R]) -> R:
        return work(self.piece)

    def by_item[U, V](self, cut: Callable[[T, list[range]], list[U]], join: Callable[[list[U]], V]) -> Pieces[V]:
        return self.map(lambda piece: join(cut(piece, [range(self.n_items)])))


class PiecewiseModel(LikesModel, TaskModel):
    """A model that trains in one task where it fits, and otherwise across the cluster, with the same result."""

    user_arrays: ClassVar[tuple[str, ...]] = ()
    """Those of its state that have a row for each user."""

    def fit(self, train: Ratings, resources: Resources) -> Iterator[Checkpoint]:
        return self.fit_pieces(OnePiece.of(train), resources)

    @abstractmethod
    def fit_pieces(self, pieces: Pieces[Ratings], resources: Resources) -> Iterator[Checkpoint]: ...

    def state_of(self, state: State, piece: Ratings) -> State:
        """With the rows of this piece's users alone."""
        return {**state, **{name: state[name][piece.user_indices] for name in self.user_arrays}}

    def fading_times(self, train: Ratings) -> Array:
        """`half_life` counts back from the newest of these."""
        return likes_in(self.like_state(train), train).times
