"""The time-dependent biases of timeSVD++, as slots in one vector of weights."""

import numpy as np

from recspark.models.ratings import Array, Ratings

DAY = 86_400
DRIFT_EXPONENT = 0.4


class Calendar:
    """The slots are each item's bins, then each user's drift, then each day on which a user rated."""

    def __init__(self, train: Ratings, bins: int) -> None:
        dated = np.isfinite(train.times)
        users, days = train.users[dated], train.times[dated] // DAY
        self.bins = bins
        self.first, self.last = (float(days.min()), float(days.max())) if len(days) else (0.0, 0.0)
        counts = np.bincount(users, minlength=train.n_users).clip(min=1)
        self.mean_days = np.bincount(users, days, train.n_users) / counts
        keys = np.sort(np.append(self._day_keys(users, days), np.iinfo(np.int64).max))
        self.user_days = keys[np.diff(keys, prepend=-1) != 0]  # np.unique hashes, which is far slower on many keys
        self.drifts_from = train.n_items * bins
        self.days_from = self.drifts_from + train.n_users
        self.size = self.days_from + len(self.user_days)
        self.last_bins = slice(int(self._bin(self.last)), self.drifts_from, bins)

    def terms(self, users: Array, items: Array, times: Array) -> tuple[Array, Array]:
        """The slots and the values of each rating's bin, drift and day.

        Beyond the training range, the bin and the drift stay as they were at its edge. A day without a
        training rating has no term, and a rating without a time has none of the three.
        """
        dated = np.isfinite(times)
        days = np.where(dated, times, 0) // DAY
        within = days.clip(self.first, self.last)
        offsets = within - self.mean_days[users]
        keys = self._day_keys(users, within)
        places = self.user_days.searchsorted(keys)
        slots = [
            items.astype(np.int64) * self.bins + self._bin(within),
            self.drifts_from + users,
            self.days_from + places,
        ]
        drift = np.sign(offsets) * np.abs(offsets) ** DRIFT_EXPONENT
        values = [dated, dated * drift, dated & (days == within) & (self.user_days[places] == keys)]
        return np.column_stack(slots).astype(np.uint32), np.column_stack(values).astype(np.float32)

    def _bin(self, days: Array | float) -> Array:
        return np.floor_divide((days - self.first) * self.bins, self.last - self.first + 1)

    def _day_keys(self, users: Array, days: Array) -> Array:
        return (users.astype(np.int64) << 32) + (days - self.first).astype(np.int64)
