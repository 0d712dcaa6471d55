"""Approximate nearest users by range-expanded Jaccard, with a bounded effort for each user.

Users are sorted by their MinHash signatures in many orders. Those who land near a user are its first
candidates, and its neighbours' neighbours are the next. `recspark.cluster.minhash` spreads this over Spark.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from recspark.models.lanes import prefetch
from recspark.models.neighbours.best import NO_NEIGHBOUR, key_of, offer, unpack
from recspark.models.neighbours.ranges import jaccard, shared_tokens
from recspark.models.ratings import Array

PRIME = 2_038_074_743
"""The modulus of Spark's MinHashLSH."""
KEY_HASHES = 4
LOOKAHEAD = 8
UNRATED = -128


@njit(cache=True)
def min_hashes(rows: Array, tokens: Array, a: Array, b: Array, signatures: Array) -> None:
    """Lower `signatures[rows[n]]` to the hashes ((1 + tokens[n]) * a + b) % PRIME.

    The quotient comes from a product with a precomputed reciprocal (Shoup's method), which vectorises
    where a division does not. It is short by at most one, and the remainders wrap around in 32 bits.
    """
    prime = np.uint32(PRIME)
    reciprocals = ((a.astype(np.uint64) << np.uint64(32)) // np.uint64(PRIME)).astype(np.uint32)
    for n in range(len(tokens)):
        x, signature = np.uint32(tokens[n] + 1), signatures[rows[n]]
        for h in range(len(a)):
            quotient = np.uint32((np.uint64(x) * np.uint64(reciprocals[h])) >> np.uint64(32))
            value = np.uint32(x * a[h] - quotient * prime)
            value = np.uint32(min(value, np.uint32(value - prime)) + b[h])
            signature[h] = min(signature[h], min(value, np.uint32(value - prime)))


def sort_users(signatures: Array, orders: Array, places: Array) -> None:
    """Fill `orders[t]` with the users sorted by hash t and then the next few, and `places` with its inverse.

    Users who agree in more of these hashes lie closer, so a crowded bucket needs no cap.
    """
    everyone, id_bits = np.arange(len(signatures), dtype=np.uint64), np.uint64(len(signatures).bit_length())
    low_bits = np.ascontiguousarray(signatures[:, : len(orders) + KEY_HASHES].astype(np.uint16).T)
    for table, order in enumerate(orders):
        keys = np.zeros(len(signatures), np.uint64)
        for step in range(KEY_HASHES):
            keys = keys << np.uint64(16) | low_bits[(table + step) % len(low_bits)]
        keys = keys >> id_bits << id_bits | everyone  # sorting keys is much faster than argsort
        keys.sort()
        order[:] = keys & ((np.uint64(1) << id_bits) - np.uint64(1))
        places[table, order] = everyone


class Users(NamedTuple):
    """All that it takes to compare two users. With `signatures`, their similarity is estimated from those."""

    starts: Array
    items: Array
    levels: Array
    n_items: int
    width: int
    signatures: Array


@njit(cache=True)
def nearby(users: Array, orders: Array, places: Array, window: int) -> Array:
    """For each user, those within `window` places in each order."""
    found = np.full((len(users), len(orders), 2 * window + 1), NO_NEIGHBOUR, np.int32)
    for row, user in enumerate(users):
        for table in range(len(orders)):
            soon = min(table + LOOKAHEAD, len(orders) - 1)
            for offset in range(-window, window + 16, 16):
                prefetch(orders, soon, places[soon, user] + offset)
            place = places[table, user]
            around = orders[table, max(place - window, 0) : place + window + 1]
            for n in range(len(around)):
                found[row, table, n] = around[n]
    return found.reshape(len(users), -1)


def two_steps_away(users: Array, graph: Array) -> Array:
    """For each user, its neighbours' neighbours."""
    direct = graph[users]
    return graph[np.where(direct == NO_NEIGHBOUR, users[:, None], direct)].reshape(len(users), -1)


@njit(cache=True)
def most_named(users: Array, certain: Array, named: Array, limit: int, n_users: int) -> Array:
    """For each user, `limit` distinct others: its row of `certain`, then the most frequent in its row of `named`."""
    chosen = np.full((len(users), limit), NO_NEIGHBOUR, np.int32)
    votes = np.zeros(n_users + 1, np.uint8)  # the last is NO_NEIGHBOUR's
    distinct = np.empty(certain.shape[1] + named.shape[1] + 1, np.int32)
    for row, user in enumerate(users):
        votes[user] = votes[NO_NEIGHBOUR] = 1
        count = 0
        for others, weight in ((certain[row], 255), (named[row], 1)):
            for other in others:
                distinct[count] = other
                count += votes[other] == 0
                votes[other] = min(votes[other] + weight, 255)
        ahead = np.zeros(257, np.int64)
        for other in distinct[:count]:
            ahead[256 - votes[other]] += 1
        ahead = ahead.cumsum()
        for other in distinct[:count]:
            rank = 255 - votes[other]
            if ahead[rank] < limit:
                chosen[row, ahead[rank]] = other
            ahead[rank] += 1
            votes[other] = 0
        votes[user] = 0
    return chosen


def best_of(data: Users, users: Array, candidates: Array, keep: int) -> dict[str, Array]:
    """The `neighbours` and `similarities` of `users`, from a row of distinct candidates each."""
    heaps = np.zeros((len(users), keep), np.int64)
    (_estimate if data.signatures.size else _compare)(data, users, candidates, heaps)
    return unpack(heaps)


@njit(cache=True)
def _compare(data: Users, users: Array, candidates: Array, heaps: Array) -> None:
    starts, items, levels, width = data.starts, data.items, data.levels, data.width
    own = np.full(data.n_items, UNRATED, np.int32)
    start_row, item_row, level_row = starts.reshape(1, -1), items.reshape(1, -1), levels.reshape(1, -1)
    for row, user in enumerate(users):
        heap, others, size = heaps[row], candidates[row], starts[user + 1] - starts[user]
        for n in range(starts[user], starts[user + 1]):
            own[items[n]] = levels[n]
        for place, other in enumerate(others):
            prefetch(start_row, 0, others[min(place + 2 * LOOKAHEAD, len(others) - 1)])
            soon = starts[others[min(place + LOOKAHEAD, len(others) - 1)]]
            for offset in (0, 16, 32, 48):
                prefetch(item_row, 0, soon + offset)
            prefetch(level_row, 0, soon)
            prefetch(level_row, 0, soon + 48)
            if other < 0 or other == user:
                continue
            first, end = starts[other], starts[other + 1]
            # The sizes alone bound the similarity, which spares most comparisons with a very heavy user.
            if key_of(jaccard(width * min(size, end - first), size, end - first, width), other) > heap[0]:
                shared = _shared(own, items[first:end], levels[first:end], width)
                offer(heap, jaccard(shared, size, end - first, width), other)
        for n in range(starts[user], starts[user + 1]):
            own[items[n]] = UNRATED


@njit(cache=True, inline="always")
def _shared(own: Array, items: Array, levels: Array, width: int) -> int:
    shared = 0
    for n in range(len(items)):
        shared += shared_tokens(own[np.uint32(items[n])], levels[n], width)
    return shared


@njit(cache=True)
def _estimate(data: Users, users: Array, candidates: Array, heaps: Array) -> None:
    for row, user in enumerate(users):
        own = data.signatures[user]
        for other in candidates[row]:
            if other >= 0 and other != user:
                theirs, equal = data.signatures[other], 0
                for h in range(len(own)):
                    equal += own[h] == theirs[h]
                offer(heaps[row], equal / len(own), other)


@njit(cache=True)
def add_followers(graph: Array, both_ways: Array) -> None:
    """Each row of `both_ways` gets the user's neighbours, then users who have it as one, the closest first."""
    width = graph.shape[1]
    both_ways[:, :width], both_ways[:, width:] = graph, NO_NEIGHBOUR
    filled = np.full(len(graph), width)
    for rank in range(width):
        for user in range(len(graph)):
            other = graph[user, rank]
            if other >= 0 and filled[other] < both_ways.shape[1]:
                both_ways[other, filled[other]] = user
                filled[other] += 1
