"""Running the product's commands from a benchmark."""

import argparse
import contextlib
import csv
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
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


def simulated(out: Path, *flags: object) -> Path:
    """A corpus, rendered unless it is there."""
    if not (out / "labels.csv").exists():
        quietly("simulate", "--out", out, *flags)
    return out


def trained(workdir: Path, *flags: object) -> Path:
    """A run, trained unless it is there."""
    if not (workdir / "metrics.json").exists():
        start = time.perf_counter()
        quietly("train", "--workdir", workdir, *flags)
        print(f"  ({workdir.name} took {time.perf_counter() - start:.0f} s to train)", flush=True)
    return workdir


def metrics_in(folder: Path) -> dict:
    return json.loads((folder / "metrics.json").read_text())


def evaluated(out: Path, *flags: object) -> dict:
    if not (out / "metrics.json").exists():
        quietly("eval", "--out", out, *flags)
    return metrics_in(out)


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def show(title: str, *results: dict) -> None:
    """The mean of each metric that the results have."""
    forms = {
        "mae_deg": "{:.2f}°",
        "doa_accuracy": "{:.1%} within 5°",
        "class_accuracy": "class {:.1%}",
        "side_accuracy": "side {:.1%}",
        "calibration_error": "calibration error {:.3f}",
        "unknown_auroc": "AUROC {:.3f}",
    }
    cells = [
        form.format(statistics.mean(result[name] for result in results))
        for name, form in forms.items()
        if results[0].get(name) is not None
    ]
    print(f"{title:44}{', '.join(cells)}", flush=True)


def parse_places(description: str, parts: Iterable[str] = ()) -> argparse.Namespace:
    """The arguments of an accuracy benchmark, which goes on from whatever is in `work`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of third-party recordings")
    parser.add_argument("work", type=Path, help="where corpora, runs and results are kept")
    if parts := list(parts):
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    return parser.parse_args()


def run_parts(description: str, *parts: Callable[[Path, Path], None]) -> None:
    by_name = {part.__name__: part for part in parts}
    places = parse_places(description, by_name)
    for name in places.only:
        by_name[name](places.data, places.work)


def quick_run(root: Path, model: str) -> Path:
    """Barely trained, which takes as long to score with."""
    few = "--sounds_per_class=2", "--azimuths_per_sound=6", "--rt60_s=0"
    flags = "--corpus", simulated(root / "clips", *few), f"--model={model}", "--epochs=1"
    quietly("train", *flags, "--workdir", root / model)
    return root / model


def score_afresh(path: Path, *flags: object) -> None:
    with tempfile.TemporaryDirectory() as out:
        quietly("score", path, "--out", out, "--format=csv", *flags)


def busy_minute(root: Path, *, hiss: bool = False) -> np.ndarray:
    """The samples of a walker who is never silent; with `hiss`, not for a moment."""
    flags = []
    if hiss:
        soundfile.write(root / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, 96_000), 48_000)
        flags = ["--sounds", root / "hiss.wav"]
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
