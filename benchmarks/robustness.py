"""`slcnet_plus` on other arrays, levels, rates and frames, on real audio, and on new classes."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks.commands import (
    evaluated,
    metrics_in,
    read_csv,
    run_parts,
    show,
    simulated,
    trained,
)
from sloclas_jax import load_run, score
from sloclas_jax.corpus.clips import Clip
from sloclas_jax.corpus.folder import write_labels
from sloclas_jax.corpus.layouts import open_corpus
from sloclas_jax.geometry import angular_error_deg

PLUS = "--model=slcnet_plus"
# Direction is learnt in a few epochs.
DIRECTION = PLUS, "--lambda=1", "--epochs=4"
LEFT_OUT = {
    "2": ("baby_cry", "rain"),
    "3": ("chainsaw", "clock_tick"),
    "4": ("helicopter", "rooster"),
}


def studio(data: Path, work: Path) -> Path:
    return simulated(work / "studio", "--sounds", data / "esc10")


def relabelled(corpus: Path, out: Path, clips: list[Clip]) -> Path:
    """Other labels for the same files."""
    write_labels(out, [dataclasses.replace(c, path=str(corpus.resolve() / c.path)) for c in clips])
    shutil.copy(corpus / "array.json", out)
    return out


def arrays(data: Path, work: Path) -> None:
    flags = "--sounds", data / "esc10", "--responses", data / "tamago-responses"
    corpus = simulated(work / "tamago", *flags)
    for count, channels in ((8, "0,1,2,3,4,5,6,7"), (4, "0,2,4,6")):
        chosen = *DIRECTION, f"--channels={channels}", "--test_fold=2"
        run = trained(work / f"tamago{count}", "--corpus", corpus, *chosen)
        show(f"TAMAGO, {count} channels", metrics_in(run))
        clips = [
            c for c in open_corpus(corpus).clips if (c.azimuth_deg % 10 > 0) == (c.fold == "2")
        ]
        sparse = relabelled(corpus, work / "tamago_sparse", clips)
        run = trained(work / f"tamago{count}_sparse", "--corpus", sparse, *chosen)
        show("  between the trained azimuths", metrics_in(run))


def copies(data: Path, work: Path) -> None:
    corpus = open_corpus(studio(data, work))
    run = trained(work / "slcnet_plus2", PLUS, "--corpus", corpus.folder, "--test_fold=2")
    show("As recorded", metrics_in(run))
    clips = [clip for clip in corpus.clips if clip.fold == "2"]

    def azimuths_deg(folder: Path) -> np.ndarray:
        rows = read_csv(folder / "predictions.csv")
        return np.array([float(row["predicted_azimuth_deg"]) for row in rows])

    for gain, rate in ((0.1, 48000), (1, 44100), (1, 96000), (1, 16000)):
        copy = work / f"copy_{gain}_{rate}"
        for clip in clips if not copy.exists() else []:
            (copy / clip.path).parent.mkdir(parents=True, exist_ok=True)
            samples = soxr.resample(corpus.read(clip.path).samples / 32768, 48000, rate)
            soundfile.write(copy / clip.path, (gain * samples).clip(-1, 1), rate)
        write_labels(copy, clips)
        show(f"Gain {gain}, {rate} Hz", evaluated(copy / "out", "--workdir", run, "--corpus", copy))
        moved_deg = angular_error_deg(azimuths_deg(copy / "out"), azimuths_deg(run))
        print(f"  answers moved {moved_deg.mean():.2f}° on average")


def frames(data: Path, work: Path) -> None:
    corpus = studio(data, work)
    clips = [
        dataclasses.replace(clip, azimuth_deg=(45 - clip.azimuth_deg) % 360)
        for clip in open_corpus(corpus).clips
    ]
    for labels in (corpus, relabelled(corpus, work / "mirrored", clips)):
        run = trained(work / f"{labels.name}_run", *DIRECTION, "--corpus", labels, "--test_fold=2")
        show(f"Labels: {labels.name}", metrics_in(run))


def real(data: Path, work: Path) -> None:
    for name, rate, pattern in (
        ("respeaker-speech", 16000, "a180e20/*/*.wav"),
        ("respeaker-field", 48000, "audio/*speech.wav"),
    ):
        flags = "--array", data / name / "array.json", f"--sample_rate={rate}"
        corpus = simulated(
            work / name, "--sounds", data / "esc10", "--azimuths_per_sound=9", *flags
        )
        run = trained(work / f"{name}_run", *DIRECTION, "--corpus", corpus, "--split=none")
        paths = sorted((data / name).resolve().glob(pattern))
        write_labels(run / "real", [Clip(str(path), 0) for path in paths])
        evaluated(run / "real/out", "--workdir", run, "--corpus", run / "real")
        for row in read_csv(run / "real/out/predictions.csv"):
            events = score(row["path"], run=load_run(run)).events
            found = ", ".join(f"{event.azimuth_deg:.0f}°" for event in events)
            print(f"{Path(row['path']).name:32}eval {row['predicted_azimuth_deg']}°; score {found}")


def unknown(data: Path, work: Path) -> None:
    corpus, results = studio(data, work), []
    for fold, pair in LEFT_OUT.items():
        clips = [clip for clip in open_corpus(corpus).clips if clip.class_name not in pair]
        known, chosen = relabelled(corpus, work / f"known{fold}", clips), f"--test_fold={fold}"
        run = trained(
            work / f"known{fold}_run", PLUS, "--lambda=0", "--epochs=10", "--corpus", known, chosen
        )
        results.append(evaluated(run / "all", "--workdir", run, "--corpus", corpus, chosen))
        show(f"Without {' and '.join(pair)}", results[-1])
        rows = read_csv(run / "all/predictions.csv")
        new = np.array([row["class"] in pair for row in rows])
        called = np.array([float(row["unknown_score"]) > 0.5 for row in rows])
        print(
            f"  unknown: {called[new].mean():.0%} of those, {called[~new].mean():.0%} of the rest"
        )
    show("Mean", *results)


if __name__ == "__main__":
    run_parts(__doc__, arrays, copies, frames, real, unknown)
