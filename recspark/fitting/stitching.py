"""The pieces' training pairs as the arrays of one saved model, without ever holding more than one piece."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise

import numpy as np

from recspark.models.pieces import Pieces
from recspark.models.ratings import Array, starts_from
from recspark.serving.arrays import Streamed

Piece = tuple[Array, Mapping[str, Array]]
"""The indices of its users, in order, and arrays such as `train_starts` and `train_items`."""


def stitched(pieces: Pieces[Piece]) -> dict[str, Array | Streamed]:
    """Arrays of the same names for all the users. A piece may lack those in which it has no entry."""
    runs, sizes, kinds = [], Counter[str](), dict[str, np.dtype]()
    lengths = dict[str, list[tuple[Array, Array]]]()
    for number, (users, arrays) in enumerate(pieces):
        firsts = np.flatnonzero(np.diff(users, prepend=-2) > 1)
        runs += [(users[first], number, first, end) for first, end in pairwise([*firsts, len(users)])]
        for name, array in arrays.items():
            if name.endswith("_starts"):
                lengths.setdefault(name, []).append((users[: len(array) - 1].copy(), np.diff(array)))
            else:
                sizes[name], kinds[name] = sizes[name] + len(array), array.dtype

    def parts(name: str) -> Iterator[Array]:
        for _, number, first, end in sorted(runs):
            if name in (arrays := pieces[number][1]):
                starts = arrays[f"{name.rpartition('_')[0]}_starts"]
                yield arrays[name][slice(*starts.take([first, end], mode="clip"))]

    columns = {name: Streamed(kinds[name], size, partial(parts, name)) for name, size in sizes.items()}
    return {**{name: _starts(of_pieces) for name, of_pieces in lengths.items()}, **columns}


def _starts(lengths: list[tuple[Array, Array]]) -> Array:
    users, counts = map(np.concatenate, zip(*lengths, strict=True))
    return starts_from(np.trim_zeros(np.bincount(users, counts).astype(np.int64), "b"))
