"""The time that a hop takes, how soon a sound reaches the page, and growth over a long stream."""

import argparse
import contextlib
import json
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import timing
from sloclas_jax.live.inputs import PIECE_S, Walker
from sloclas_jax.live.session import Session
from sloclas_jax.scoring.method import Method, load_method
from sloclas_jax.settings import (
    HOP_S,
    CaptureSettings,
    FilterSettings,
    LiveSettings,
    PageSettings,
    ScoreSettings,
)

RATE, EVERY_S, BURST_S = 48_000, 1.51, 0.4


def hop_times_ms(method: Method) -> np.ndarray:
    """All the work of a hop, from reading its samples to posting its state, on the walker."""
    settings = LiveSettings(fast=True, duration_s=120)
    with contextlib.ExitStack() as stack, contextlib.redirect_stdout(None):
        session = Session(None, method, CaptureSettings(), settings, PageSettings(port=0), stack)
        return 1000 * np.diff([time.perf_counter() for _ in session.run()])


def bursts(method: Method) -> Iterator[np.ndarray]:
    """Periods of hiss, each of which ends with a burst of the walker's sounds."""
    walk, random = next(Walker(method.steering.array, RATE).blocks(0)), np.random.default_rng(0)
    length, burst = round(EVERY_S * RATE), round(BURST_S * RATE)
    loud = [part for part in np.split(walk, len(walk) // burst) if part[:480].std() > 400]
    while True:
        period = random.normal(0, 20, (length, walk.shape[1]))
        period[-burst:] = loud[random.integers(len(loud))]
        yield period.astype("<i2")


def stream(method: Method, flag: str, minutes: float) -> None:
    """The real command, fed in real time on standard input, and watched as a browser would."""
    command = [sys.executable, "-m", "sloclas_jax", "live", "-", flag, "--port=0"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    url = next(line.split()[1] for line in process.stdout if line.startswith(b"Open")).decode()
    threading.Thread(target=process.stdout.read, daemon=True).start()
    seen, periods = [], bursts(method)

    def watch() -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for line in direct.open(f"{url}states"):
            if line.startswith(b"data: "):
                state = json.loads(line[6:])
                seen.append((time.monotonic() - start, state["time_s"], state["active"]))

    period, memory_mb = next(periods), []
    start = due = time.monotonic()
    threading.Thread(target=watch, daemon=True).start()
    while due < start + 60 * minutes:
        for piece in np.split(period, round(EVERY_S / PIECE_S)):
            due += PIECE_S
            time.sleep(max(due - time.monotonic(), 0))
            process.stdin.write(piece.tobytes())
        pages = Path(f"/proc/{process.pid}/statm").read_text().split()[1]
        period, memory_mb = next(periods), [*memory_mb, int(pages) * 4096 / 1e6]
    arrived_s, time_s, active = np.transpose(seen)
    process.stdin.close()
    process.wait()

    onsets_s = np.arange(1, len(memory_mb)) * EVERY_S - BURST_S
    first = np.searchsorted(time_s[active > 0], onsets_s - HOP_S)
    delays_ms = 1000 * (arrived_s[active > 0][first] - onsets_s)
    median, high, worst = np.percentile(delays_ms, [50, 99, 100])
    print(f"Onset to page, ms: median {median:.0f}, 99th percentile {high:.0f}, worst {worst:.0f}")
    lags_ms, thirds_mb = (
        np.array_split(1000 * (arrived_s - time_s), 3),
        np.array_split(memory_mb, 3),
    )
    print("Median lag in each third:", *(f"{np.median(third):.1f} ms" for third in lags_ms))
    print("Memory at the end of each third:", *(f"{third[-1]:.1f} MB" for third in thirds_mb))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", help="a run; without one, the localiser on a head")
    parser.add_argument("--minutes", type=float, default=30, help="0 times only the hops")
    arguments = parser.parse_args()
    workdir = arguments.workdir
    method = load_method(ScoreSettings(workdir, None if workdir else "head"), FilterSettings())
    print(timing.describe_machine())
    median, high = np.percentile(hop_times_ms(method), [50, 99])
    print(
        f"A hop of {method.name}: median {median:.1f} ms, 99th percentile {high:.1f} ms", flush=True
    )
    if arguments.minutes:
        stream(method, f"--workdir={workdir}" if workdir else "--array=head", arguments.minutes)


if __name__ == "__main__":
    main()
