"""Show how a sweep is getting on: a bar on a terminal, and plain lines in a log."""

import logging
import sys
from typing import Self

from tqdm import tqdm

from recspark.results.tables import Row
from recspark.runner.plan import Fit

log = logging.getLogger(__name__)


class Progress:
    """The bar moves by the fits' estimated cost, so that the time left allows for their sizes."""

    def __init__(self, fits: list[Fit], on_terminal: bool) -> None:
        self.planned = sum(len(fit.trials) for fit in fits if fit.stage == "validation")
        self.finished = 0
        # Until a winner is known, its grid's dearest fit stands in for its test fit.
        self.reserved: dict[tuple[str, str], float] = {}
        for fit in sorted(fits, key=lambda fit: fit.cost):
            self.reserved[fit.lead.data.name, fit.lead.label] = fit.cost
        total = sum(fit.cost for fit in fits if fit.stage == "validation") + sum(self.reserved.values())
        self.bar = tqdm(
            total=round(total) + len(fits),
            desc=self._count(),
            file=sys.stdout,
            disable=not on_terminal,
            leave=False,
            ncols=79,
            smoothing=0,
            bar_format="{desc} trials |{bar}| {percentage:3.0f}% {elapsed} spent, {remaining} left",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()

    def advance(self, fit: Fit, rows: list[Row]) -> None:
        validating = fit.stage == "validation"
        self.finished += len(rows) if validating else 0
        self.bar.set_description_str(self._count(), refresh=False)
        self.bar.update(int(fit.cost if validating else self.reserved[fit.lead.data.name, fit.lead.label]))
        name, metric = f"{fit.lead.label} on {fit.lead.data.name}, {fit.stage}", fit.lead.select_by
        for error in dict.fromkeys(row["error"] for row in rows if row["status"] == "failed"):
            with self.bar.external_write_mode():
                log.warning("[%s] %s failed: %s", self._count(), name, error)
        values = [row[metric.column] for row in rows if row.get(metric.column) is not None]
        if values and self.bar.disable:
            seconds = max(row.get("fit_seconds", 0) for row in rows)
            best = min(values, key=metric.badness)
            log.info("[%s] %s: %s %.4f, trained in %.1f s", self._count(), name, metric, best, seconds)

    def _count(self) -> str:
        return f"{self.finished}/{self.planned}"
