"""Takes learners through their episodes, here or as Ray actors, and keeps their checkpoints."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from controller.learning.weights import Weights, store
from testbed.one_core import use_one_core
from testbed.sweep.worker import Parcel
from testbed.training.job import Job
from workloads.errors import InputError, PlatformError

CHECKPOINT_SECONDS = 30.0

Row = dict[str, float]
Call = Callable[[str], Any]
"""Calls the learner's method of this name, wherever it is."""


@dataclass(frozen=True)
class Course:
    job: Job
    episodes: int
    folder: Path
    on_episode: Callable[[int, Row], None]

    def checkpoint(self, seed: int) -> Path:
        return self.folder / f"checkpoint-{seed}.npz"

    def follow(self, seed: int, call: Call) -> tuple[Weights, list[Row]]:
        saved_at = time.monotonic()
        for number in range(len(call("curve")) + 1, self.episodes + 1):
            row = call("episode")
            if number in (1, self.episodes) or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                store(self.checkpoint(seed), call("checkpoint"))
                saved_at = time.monotonic()
            self.on_episode(seed, row)
        return call("weights"), call("curve")


def here(course: Course, seeds: Iterable[int]) -> dict[int, tuple[Weights, list[Row]]]:
    from testbed.training.learner import Learner

    def one(seed: int) -> tuple[Weights, list[Row]]:
        path = course.checkpoint(seed)
        learner = Learner(course.job, seed, path if path.exists() else None)
        return course.follow(seed, lambda method: getattr(learner, method)())

    return {seed: one(seed) for seed in seeds}


class _Actor:
    """A learner in one of Ray's processes. All that it stores goes through the driver."""

    def start(self, parcel: Parcel, tuning: Mapping[str, Any], seed: int, checkpoint: bytes | None) -> None:
        use_one_core()
        from testbed.training.learner import Learner

        self._learner = Learner(Job(parcel.unpack(), tuning), seed, checkpoint)

    def call(self, method: str) -> Any:
        return getattr(self._learner, method)()


def on_ray(
    course: Course, seeds: list[int], jobs: int | None, address: str | None
) -> dict[int, tuple[Weights, list[Row]]]:
    from testbed.ray_start import start_ray

    start_ray(address, cpus=jobs)
    import ray

    cores = int(ray.cluster_resources().get("CPU", 0))
    if not cores:
        raise PlatformError("the Ray cluster has no CPUs; start a node with some")
    parcel, actors = Parcel.pack(course.job.plan, ship=address is not None), []
    remote: Any = ray.remote(num_cpus=1)(_Actor)

    def one(seed: int) -> tuple[Weights, list[Row]]:
        actors.append(actor := remote.remote())
        path = course.checkpoint(seed)
        try:
            ray.get(
                actor.start.remote(
                    parcel, course.job.tuning, seed, path.read_bytes() if path.exists() else None
                )
            )
            return course.follow(seed, lambda method: ray.get(actor.call.remote(method)))
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", error), InputError):
                raise InputError(f"seed {seed}: {cause}") from None
            raise PlatformError(f"the training of seed {seed} failed: {cause}; --resume goes on") from error
        finally:
            ray.kill(actor)

    with ThreadPoolExecutor(min(cores, jobs or cores), "training") as pool:
        try:
            futures = {pool.submit(one, seed): seed for seed in seeds}
            done = {futures[future]: future.result() for future in as_completed(futures)}
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            for actor in actors:
                ray.kill(actor)
            raise
    return {seed: done[seed] for seed in seeds}
