"""Spreads simulated runs over this process and Ray's.

Ray takes seconds to start. So this process begins on the runs at once and stays one of the workers, while a
thread starts Ray if enough work seems left, and feeds it from the other end of the same queue.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from testbed.sweep import worker
from testbed.sweep.plan import Outcome, Plan, Run, failure
from workloads.errors import PlatformError

WORTH_RAY_SECONDS = 6.0
"""With less work left than this, it would be nearly done by the time that Ray could help."""
SWITCH_SECONDS = 2e-4
"""By default a thread waits 5 ms for the interpreter after each system call, and Ray's import makes many."""

Record = Callable[[Run, Outcome], None]


def on_cluster(plan: Plan, runs: Sequence[Run], address: str, jobs: int | None, record: Record) -> None:
    from testbed.ray_start import start_ray

    start_ray(address)
    _feed(worker.Parcel.pack(plan, ship=True), deque(reversed(runs)), jobs, record, threading.Event())


def on_this_machine(
    plan: Plan, runs: Sequence[Run], jobs: int, record: Record, say: Callable[[str], None]
) -> None:
    pending, began = deque(runs), time.monotonic()
    drained, interrupted = threading.Event(), threading.Event()

    def seconds_left() -> float:
        return (time.monotonic() - began) / max(1, len(runs) - len(pending)) * len(pending)

    def help_out() -> None:
        # The first runs also pay for imports, so they are given a moment.
        while not drained.wait(0.25):
            if seconds_left() > WORTH_RAY_SECONDS:
                from testbed.ray_start import start_ray

                try:
                    start_ray(cpus=jobs - 1)
                    parcel = worker.Parcel.pack(plan, ship=False)
                except Exception as error:
                    return say(f"Going on with one core: {error}\n")
                return _feed(parcel, pending, jobs - 1, record, interrupted)

    usual = sys.getswitchinterval()
    with ThreadPoolExecutor(1, "sweep") as pool:
        helping = pool.submit(help_out if jobs > 1 else lambda: None)
        try:
            sys.setswitchinterval(SWITCH_SECONDS)
            while run := _take(pending.popleft):
                record(run, plan.simulate(run))
            drained.set()
            helping.result()
        finally:
            sys.setswitchinterval(usual)
            drained.set()
            interrupted.set()


def _take(pop: Callable[[], Run]) -> Run | None:
    with suppress(IndexError):
        return pop()
    return None


def _feed(
    parcel: worker.Parcel, pending: deque[Run], jobs: int | None, record: Record, interrupted: threading.Event
) -> None:
    """Keeps Ray's cores busy with runs from the queue's end, until none is left."""
    import ray

    # A run that kills its process gets one more try, in case the machine was at fault.
    task, stored = ray.remote(num_cpus=1, max_retries=1)(worker.simulate), [ray.put(parcel)]
    sent: dict[Any, Run] = {}
    cores, counted = 0, -1e9
    try:
        while (pending or sent) and not interrupted.is_set():
            if time.monotonic() - counted > 5:  # a cluster may grow
                cores, counted = int(ray.cluster_resources().get("CPU", 0)), time.monotonic()
            if not cores:
                raise PlatformError("the Ray cluster has no CPUs; start a node with some")
            # A second run waits behind each core, except at the end, where it would wait while others idle.
            window = jobs if jobs and jobs < cores else cores * (2 if len(pending) > 2 * cores else 1)
            while len(sent) < window and (run := _take(pending.pop)):
                sent[task.remote(parcel.token, stored, run)] = run
            for ended in ray.wait(list(sent), timeout=0.5)[0]:
                try:
                    outcome = ray.get(ended)
                except ray.exceptions.RayError as error:
                    outcome = failure(getattr(error, "cause", error))
                record(sent.pop(ended), outcome)
    finally:
        for left in sent:
            ray.cancel(left, force=True)
