"""`score` with a run on other kinds of input, beside its own time on a busy 48 kHz WAV."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr

import sloclas_jax
from benchmarks import timing
from benchmarks.commands import busy_minute, quick_run, score_afresh

RATE, MINUTES = 48_000, 5


def decode(path: Path) -> None:
    for _ in soundfile.blocks(path, 1 << 18, dtype="int16"):
        pass


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        run, busy = quick_run(root, "slcnet"), busy_minute(root, hiss=True)
        quiet = np.random.default_rng(0).normal(0, 20, busy.shape).astype(np.int16)
        sounding = (np.arange(len(busy)) // RATE % 10 == 5)[:, None]
        inputs = {
            "busy.wav": (busy, RATE),
            "a tenth active.wav": (np.where(sounding, busy, quiet), RATE),
            "silent.wav": (quiet, RATE),
            "44.1 kHz.wav": (soxr.resample(busy, RATE, 44_100), 44_100),
            "busy.flac": (busy, RATE),
        }
        contenders = {}
        for file, (samples, rate) in inputs.items():
            soundfile.write(root / file, np.tile(samples, (MINUTES, 1)), rate)
            contenders[file] = functools.partial(score_afresh, root / file, "--workdir", run)
        contenders["sloclas_jax.score, busy.wav"] = functools.partial(
            sloclas_jax.score, root / "busy.wav", run=sloclas_jax.load_run(run)
        )
        for file in ("busy.wav", "busy.flac"):
            contenders[f"decoding {file} alone"] = functools.partial(decode, root / file)
        timing.show("Inputs", timing.race(contenders, 6), per=0.06 * MINUTES, unit="ms a second")
