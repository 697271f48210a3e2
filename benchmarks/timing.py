"""Timing contenders side by side."""

import os
import platform
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import jax

_REST_S, _TURN_S = 0.2, 0.3


class Timing(NamedTuple):
    first_s: float
    best_s: float


def _once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def _best(work: Callable[[], object]) -> float:
    """The last contender's threads spin on for a while. Quick work repeats, to warm the cache."""
    time.sleep(_REST_S)
    times = [_once(work)]
    while sum(times) < _TURN_S:
        times.append(_once(work))
    return min(times)


def race(contenders: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, Timing]:
    """Each contender's first call, which compiles, and its best later one. They take turns."""
    first = {name: _once(work) for name, work in contenders.items()}
    later = [{name: _best(work) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: Timing(first[name], min(times[name] for times in later)) for name in first}


def show(title: str, timings: Mapping[str, Timing], *, per: float, unit: str) -> None:
    """Prints each best time divided by `per`, and its ratio to the first contender's."""
    ours = next(iter(timings.values()))
    print(f"\n{title} (our first call took {max(ours.first_s - ours.best_s, 0):.2f} s more)")
    for name, timing in timings.items():
        print(f"  {name:36}{timing.best_s / per:10.2f} {unit}{timing.best_s / ours.best_s:8.2f}x")


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    device = jax.devices()[0].device_kind
    return f"{processor}, {os.cpu_count()} cores; jax {jax.__version__} on {device}"
