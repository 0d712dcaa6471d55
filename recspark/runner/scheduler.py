"""Keep every slot busy: longest fits first, and each winner's test fit as soon as its grid is done."""

import heapq
import itertools
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from recspark.runner.execution import Executor
from recspark.runner.fitting import Outcome
from recspark.runner.plan import Fit

OnFinish = Callable[[Fit, dict[str, Outcome]], list[Fit]]
"""Receives a fit's outcomes, on the calling thread, and returns the fits that may now start."""


def run_fits(executor: Executor, fits: list[Fit], on_finish: OnFinish) -> None:
    context, tag = executor.spark.sparkContext, f"recspark-{uuid.uuid4().hex}"
    # One fit more than there are slots waits inside Spark, so that a slot never waits for the driver.
    at_once = executor.slots + 1
    waiting: list[tuple[float, int, Fit]] = []
    running: dict[Future[dict[str, Outcome]], Fit] = {}
    arrival = itertools.count()

    def run(fit: Fit) -> dict[str, Outcome]:
        context.addJobTag(tag)
        context.setJobDescription(f"{fit.lead.label} on {fit.lead.data.name}")
        return executor.run(fit)

    with ThreadPoolExecutor(at_once) as pool:
        try:
            while fits or waiting or running:
                for fit in fits:
                    heapq.heappush(waiting, (-fit.cost, next(arrival), fit))
                while waiting and len(running) < at_once:
                    fit = heapq.heappop(waiting)[-1]
                    running[pool.submit(run, fit)] = fit
                done = wait(running, return_when=FIRST_COMPLETED).done
                fits = [new for future in done for new in on_finish(running.pop(future), future.result())]
        finally:
            while running and wait(running, timeout=0.1).not_done:
                context.cancelJobsWithTag(tag)
