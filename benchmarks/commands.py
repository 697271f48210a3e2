"""Running the product's commands from a benchmark."""

import contextlib
import io
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import soundfile

from sloclas_jax.cli.main import main as sloclas

# A child starts with its parent's peak memory, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def quietly(*arguments: object) -> None:
    """A `sloclas` command, in this process."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        sloclas([str(argument) for argument in arguments])


def busy_minute(root: Path, *flags: object) -> np.ndarray:
    """The samples of a walker who is never silent."""
    noise = ["--noise=pink", "--diffuse", "--snr_db=15", "--rt60_s=0"]
    quietly("simulate", "--out", root / "scene", "--scene_s=60", "--motion=walk", *noise, *flags)
    return soundfile.read(root / "scene/scene000.wav", dtype="int16")[0]


def measured(title: str, program: str, *arguments: object) -> None:
    """A whole process, with its time and its peak resident memory, as Linux counts it."""
    start = time.perf_counter()
    command = [
        sys.executable,
        "-c",
        _LAUNCHER,
        Path(sys.executable).with_name(program),
        *map(str, arguments),
    ]
    peak_gb = int(subprocess.check_output(command)) * 1024 / 1e9
    print(f"{title:44}{time.perf_counter() - start:7.1f} s{peak_gb:7.2f} GB", flush=True)
