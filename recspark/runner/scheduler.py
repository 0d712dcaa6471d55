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
    # Fits that wait for a cluster's GPUs queue apart, so that they keep no other fit from a free slot.
    queues: dict[bool, list[tuple[float, int, Fit]]] = {False: [], True: []}
    running: dict[Future[dict[str, Outcome]], Fit] = {}
    arrival = itertools.count()

    def needs_gpu(fit: Fit) -> bool:
        return executor.placement.profile(fit.model) is not None

    def run(fit: Fit) -> dict[str, Outcome]:
        context.addJobTag(tag)
        context.setJobDescription(f"{fit.lead.label} on {fit.lead.data.name}")
        return executor.run(fit)

    with ThreadPoolExecutor(len(queues) * at_once) as pool:
        try:
            while fits or running or any(queues.values()):
                for fit in fits:
                    heapq.heappush(queues[needs_gpu(fit)], (-fit.cost, next(arrival), fit))
                for on_gpu, waiting in queues.items():
                    while waiting and sum(needs_gpu(fit) == on_gpu for fit in running.values()) < at_once:
                        fit = heapq.heappop(waiting)[-1]
                        running[pool.submit(run, fit)] = fit
                done = wait(running, return_when=FIRST_COMPLETED).done
                fits = [new for future in done for new in on_finish(running.pop(future), future.result())]
        finally:
            while running and wait(running, timeout=0.1).not_done:
                context.cancelJobsWithTag(tag)
