"""A builder and a runner that spread their jobs over a Ray cluster."""

import functools
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self

from tilewright.backend.cache import cache_key
from tilewright.backend.isolation import Isolated
from tilewright.errors import Error
from tilewright.targets import Target, host_target
from tilewright.targets.cuda_driver import current_ordinal, describe_gpu, this_gpu
from tilewright.tuning.measure.building import build_candidate
from tilewright.tuning.measure.local import BUILD_SECONDS, RUN_SECONDS, attempt, checked_timeout
from tilewright.tuning.measure.protocols import (
    OUT_OF_TIME,
    BuilderInput,
    BuilderResult,
    RunnerInput,
    RunnerResult,
)
from tilewright.tuning.measure.ray_connection import connect
from tilewright.tuning.measure.running import run_candidate

_POLL_SECONDS = 0.2
# A job that has been on so many nodes when they died may be the cause.
_MOST_ATTEMPTS = 3


@dataclass(frozen=True)
class _Node:
    identity: str
    cpus: int


@dataclass
class _Job:
    payload: Any
    future: Future[Any]
    attempts: int = 0


class RayCluster:
    """Both a `Builder` and a `Runner`. Each node needs the same version of Tilewright.

    A build takes one of a node's CPUs and a measurement all of them, so Ray itself keeps a measurement
    alone on its node, even among several tuners. The jobs of a node that dies go to the others.
    """

    def __init__(self, address: str, build_timeout: float = BUILD_SECONDS, run_timeout: float = RUN_SECONDS):
        self._timeouts = checked_timeout(build_timeout), checked_timeout(run_timeout)
        self._ray, self._disconnect = connect(address)
        self._address, self._closed = address, threading.Event()
        self._hosts: dict[tuple[_Node, Target], str | None] = {}
        self._threads: list[threading.Thread] = []
        self._remote = functools.cache(self._ray.remote)

    def build(self, inputs: Sequence[BuilderInput], deadline: float = float("inf")) -> list[BuilderResult]:
        def slots() -> list[tuple[_Node, int]]:
            nodes = self._usable(inputs[0].target, 0, deadline)
            return [(node, 1) for node in nodes for _ in range(node.cpus)]

        futures = self._spread(inputs, slots, (build_candidate, BuilderResult, self._timeouts[0]), deadline)
        return [future.result() for future in futures]

    def run(
        self, inputs: Sequence[RunnerInput], deadline: float = float("inf")
    ) -> list[Future[RunnerResult]]:
        def slots() -> list[tuple[_Node, int]]:
            return [(node, node.cpus) for node in self._usable(inputs[0].target, inputs[0].threads, deadline)]

        return self._spread(inputs, slots, (run_candidate, RunnerResult, self._timeouts[1]), deadline)

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join()
        self._disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _usable(self, target: Target, threads: int, deadline: float) -> list[_Node]:
        """Those that can build, or with `threads` measure. It is empty only once the time is up."""
        alive = [each for each in self._ray.nodes() if each["Alive"] and each["Resources"].get("CPU", 0) >= 1]
        nodes = [_Node(each["NodeID"], int(each["Resources"]["CPU"])) for each in alive]
        asked = {
            node: self._start(node, 0, _describe_host, target)
            for node in nodes
            if (node, target) not in self._hosts
        }
        problems = {}
        for node, reference in asked.items():
            try:
                if (answer := self._wait(reference, deadline)) is None:
                    return []
                self._hosts[node, target] = answer[1] if answer[0] == cache_key() else _OTHER_VERSION
            except self._ray.exceptions.RayError as error:
                problems[node] = f"doesn't answer ({str(error).strip().splitlines()[-1]})"
        for node in (node for node in nodes if node not in problems):
            if (problem := self._hosts[node, target]) == _OTHER_VERSION or (problem and threads):
                problems[node] = str(problem)
            elif node.cpus < threads:
                problems[node] = f"has {node.cpus} CPUs, for {threads} threads"
        if not (usable := [node for node in nodes if node not in problems]):
            reasons = (
                "; ".join(f"{node.identity[:8]} {why}" for node, why in problems.items()) or "none is alive"
            )
            doing = "measure" if threads else "build"
            raise Error(
                f"no node of the Ray cluster at {self._address} can {doing} for {target.name}: {reasons}"
            )
        return usable

    def _spread(
        self, inputs: Sequence[Any], slots: Callable[[], list[tuple[_Node, int]]], work: Any, deadline: float
    ) -> list[Future[Any]]:
        jobs, waiting = [_Job(payload, Future()) for payload in inputs], queue.SimpleQueue[_Job]()
        for job in jobs:
            waiting.put(job)

        def direct() -> None:
            try:
                while not waiting.empty() and not self._is_over(deadline):
                    servers = [
                        threading.Thread(
                            target=self._serve, args=(*slot, waiting, work, deadline), daemon=True
                        )
                        for slot in slots()
                    ]
                    for server in servers:
                        server.start()
                    for server in servers:
                        server.join()
            except Exception as error:
                lost = (
                    error
                    if isinstance(error, Error)
                    else Error(f"the Ray cluster at {self._address} failed: {error}")
                )
                for job in (job for job in jobs if not job.future.done()):
                    job.future.set_exception(lost)
            for job in (job for job in jobs if not job.future.done()):
                job.future.set_result(work[1](error=OUT_OF_TIME))

        self._threads = [
            *filter(threading.Thread.is_alive, self._threads),
            threading.Thread(target=direct, daemon=True),
        ]
        self._threads[-1].start()
        return [job.future for job in jobs]

    def _serve(
        self, node: _Node, cpus: int, waiting: queue.SimpleQueue[_Job], work: Any, deadline: float
    ) -> None:
        """Feed one node's share of CPUs, until there are no jobs or the node fails."""
        while not self._is_over(deadline):
            try:
                job = waiting.get_nowait()
            except queue.Empty:
                return
            try:
                if (
                    result := self._wait(self._start(node, cpus, _work, *work, job.payload), deadline)
                ) is not None:
                    job.future.set_result(result)
            except self._ray.exceptions.RayError as error:
                job.attempts += 1
                if job.attempts < _MOST_ATTEMPTS:
                    waiting.put(job)
                else:
                    job.future.set_result(work[1](error=f"its node failed: {type(error).__name__}"))
                # It has to answer again before it gets more.
                self._hosts = {key: value for key, value in self._hosts.items() if key[0] != node}
                return

    def _start(self, node: _Node, cpus: int, function: Callable[..., Any], *arguments: Any) -> Any:
        place = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node.identity, soft=False)
        task = self._remote(function).options(num_cpus=cpus, scheduling_strategy=place, max_retries=0)
        return task.remote(*arguments)

    def _wait(self, reference: Any, deadline: float) -> Any:
        """None if the time runs out first."""
        while not self._is_over(deadline):
            if self._ray.wait([reference], timeout=_POLL_SECONDS)[0]:
                return self._ray.get(reference)
        self._ray.cancel(reference, force=True)
        return None

    def _is_over(self, deadline: float) -> bool:
        return self._closed.is_set() or time.monotonic() >= deadline


_OTHER_VERSION = "has another version of Tilewright"


def hardware_mismatch(target: Target) -> str | None:
    """Why times on this machine would not hold for the target. A level of x86-64 is any CPU that has it."""
    if lacking := target.missing_features():
        return f"lacks {', '.join(lacking)}"
    if target.gpu is not None:
        if target.is_emulated or target.gpu == this_gpu():
            return None
        return f"has a {describe_gpu(current_ordinal())[0]}, and not the GPU that {target.name} stands for"
    here = host_target().cpu
    return (
        None if target.cpu == here or target.cpu.startswith("x86-64") else f"is a {here}, not a {target.cpu}"
    )


def _describe_host(target: Target) -> tuple[str, str | None]:
    return cache_key(), hardware_mismatch(target)


@functools.cache
def _worker() -> Isolated:
    return Isolated()


def _work(function: Callable[[Any], Any], failure: Callable[..., Any], timeout: float, payload: Any) -> Any:
    """Ray has no time limit for a task, so the job goes to a process that this one can kill."""
    return attempt(_worker(), function, failure, payload, timeout, float("inf"))
