"""Whole processes on almost no input, beside importing JAX."""

import functools
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

from benchmarks import timing
from benchmarks.commands import busy_minute, quick_run


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root, numbers = Path(name), itertools.count()
        soundfile.write(root / "clip.wav", busy_minute(root)[: 5 * 48_000], 48_000)

        def score(*flags: object) -> None:
            python(
                "-m",
                "sloclas_jax",
                "score",
                root / "clip.wav",
                *flags,
                "--out",
                root / str(next(numbers)),
            )

        contenders = {
            "import jax, flax.linen": functools.partial(python, "-c", "import jax, flax.linen"),
            "import jax": functools.partial(python, "-c", "import jax"),
            "sloclas score --help": functools.partial(
                python, "-m", "sloclas_jax", "score", "--help"
            ),
            "score 5 s, no run": functools.partial(score, "--array=respeaker_v2"),
            "score 5 s, slcnet": functools.partial(score, "--workdir", quick_run(root, "slcnet")),
        }
        timing.show("Starting", timing.race(contenders, 3), per=1, unit="s")
