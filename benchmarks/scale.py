"""Time and memory of whole processes as the input grows. Needs 15 GB of scratch space."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.commands import busy_minute, measured

RATE = 48_000
BUILDER = Path(__file__).parent.parent / "tfds_builders/sloclas"


def write_clip(path: Path, minute: np.ndarray, random: np.random.Generator, mean_s: float) -> None:
    start, length = random.integers(57 * RATE), int(RATE * mean_s * random.uniform(0.5, 1.5))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, minute[start : start + length], RATE)


def scoring(root: Path, workdir: str) -> None:
    minute, random = busy_minute(root), np.random.default_rng(0)

    def score(title: str) -> None:
        for name, flag in (("run", f"--workdir={workdir}"), ("no run", "--array=respeaker_v2")):
            measured(
                f"score {title}, {name}",
                "sloclas",
                "score",
                root / "in",
                flag,
                "--out",
                root / name,
            )
            shutil.rmtree(root / name)
        shutil.rmtree(root / "in")

    for minutes in (1, 60, 600):
        (root / "in").mkdir()
        with soundfile.SoundFile(
            root / "in/long.wav", "w", RATE, 4, "PCM_16", format="RF64"
        ) as file:
            for _ in range(minutes):
                file.write(minute)
        os.sync()
        score(f"{minutes} min")
    for number in range(10_000):
        write_clip(root / f"in/{number}.wav", minute, random, 1)
    os.sync()
    score("10,000 files of about 1 s")


def datasets(root: Path) -> None:
    minute, random, written = busy_minute(root), np.random.default_rng(0), 0
    os.environ["NO_GCE_CHECK"] = "true"
    for clips in (2_000, 8_000):
        for number in range(written, clips):
            label = f"class{number % 10 + 1:02d}"
            path = (
                root
                / f"tree/Segmented_Sound/{label}/{label}_{5 * (number // 10 % 72 + 1)}/{number}.wav"
            )
            write_clip(path, minute, random, 1.2)
        written, data_dir = clips, f"--data_dir={root / 'data'}"
        size = sum(path.stat().st_size for path in (root / "tree").rglob("*.wav")) / 1e9
        title = f"{clips} clips, {size:.1f} GB"
        measured(
            f"tfds build, {title}",
            "tfds",
            "build",
            BUILDER,
            f"--manual_dir={root / 'tree'}",
            data_dir,
        )
        measured(
            f"train, {title}",
            "sloclas",
            "train",
            data_dir,
            "--epochs=1",
            "--workdir",
            root / str(clips),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["scoring", "datasets"])
    parser.add_argument("--workdir", default="runs/default", help="a run for respeaker_v2")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        if arguments.what == "scoring":
            scoring(Path(root), arguments.workdir)
        else:
            datasets(Path(root))


if __name__ == "__main__":
    main()
