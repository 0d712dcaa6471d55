"""Draw items that a user does not have."""

import numpy as np
from numba import njit

from recspark.models.ratings import Array, Ratings

NO_NEGATIVE = -1
ATTEMPTS = 64
BITS_A_PAIR = 16


class Negatives:
    """A table of hashed bits clears most draws at once, and the rest are looked up exactly."""

    def __init__(self, train: Ratings) -> None:
        self.seen = train.history
        self.bits = np.zeros(1 << (len(self.seen) * BITS_A_PAIR // 8).bit_length(), np.uint8)
        _mark(self.seen.users, self.seen.items, self.bits)

    def draw(self, users: Array, random: np.random.Generator) -> Array:
        """An item for each of `users`, uniformly. A user with next to every item may get `NO_NEGATIVE`."""
        seen = self.seen
        items = random.integers(seen.n_items, size=len(users), dtype=np.int32)
        _redraw(users, items, seen.starts, seen.items, seen.n_items, self.bits, np.uint64(random.integers(2**63)))
        return items


@njit(inline="always")
def _bit(user: int, item: int, bits: Array) -> int:
    """A user's bits lie together, so that draws for the same few users stay in the cache."""
    return (np.int64(user) * 2_654_435_761 + item) & (8 * len(bits) - 1)  # type: ignore[return-value]


@njit(cache=True)
def _mark(users: Array, items: Array, bits: Array) -> None:
    for n in range(len(users)):
        bit = _bit(users[n], items[n], bits)
        bits[bit >> 3] |= 1 << (bit & 7)


@njit(cache=True)
def _redraw(
    users: Array, items: Array, starts: Array, seen: Array, n_items: int, bits: Array, state: np.uint64
) -> None:
    for n in range(len(users)):
        user, item = users[n], items[n]
        for _ in range(ATTEMPTS):
            bit = _bit(user, item, bits)
            if not (bits[bit >> 3] >> (bit & 7) & 1 and _contains(seen, starts[user], starts[user + 1], item)):
                break
            state = state * np.uint64(6364136223846793005) + np.uint64(1)  # Knuth's 64-bit generator
            item = np.int32((state >> np.uint64(32)) * np.uint64(n_items) >> np.uint64(32))
        else:
            item = NO_NEGATIVE
        items[n] = item


@njit(inline="always")
def _contains(items: Array, first: int, end: int, item: int) -> bool:
    """A binary search without branches."""
    size = end - first
    while size > 1:
        half = size >> 1
        first += half * (items[first + half] <= item)
        size -= half
    return size > 0 and items[first] == item
