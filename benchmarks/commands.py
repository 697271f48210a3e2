"""Running the product's commands from a benchmark."""

import contextlib
import io
import os
import subprocess
import sys
import time
from pathlib import Path

from sloclas_jax.cli.main import main as sloclas


def quietly(*arguments: object) -> None:
    """A `sloclas` command, in this process."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        sloclas([str(argument) for argument in arguments])


def measured(title: str, program: str, *arguments: object) -> None:
    """A whole process, with its time and its peak resident memory, as Linux counts it."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    print(
        f"{title:44}{time.perf_counter() - start:7.1f} s{usage.ru_maxrss * 1024 / 1e9:7.2f} GB",
        flush=True,
    )
