"""Two ears: the report's network, `slcnet_plus` in a real room, and front against back."""

from pathlib import Path

import jax
import numpy as np

from benchmarks.commands import evaluated, metrics_in, run_parts, show, simulated, trained
from sloclas_jax import load_run
from sloclas_jax.audio.resampling import resample
from sloclas_jax.audio.samples import as_float
from sloclas_jax.corpus.layouts import open_corpus
from sloclas_jax.models.binaural_cnn import RATE_HZ, WINDOW, Windows

HEADS = {
    "kemar": ["MIT_KEMAR_normal_pinna.sofa"],
    "koeln": ["FHK_HRIR_L2354.sofa"],
    "surrey": ["UniS_Anechoic_BRIR_16k.sofa", "--flip_azimuths"],
    "room_a": ["UniS_Room_A_BRIR_16k.sofa", "--flip_azimuths"],
}
FOLD = "--test_fold=2"
DIRECTION = "--model=slcnet_plus", "--lambda=1", "--epochs=6", FOLD
BATCH = 256


def heard_by(head: str, data: Path, out: Path, *flags: str) -> Path:
    file, *needed = HEADS[head]
    responses = data / "heads" / file
    return simulated(out, "--sounds", data / "esc10", "--responses", responses, *needed, *flags)


def sides(data: Path, work: Path) -> None:
    corpus = heard_by("kemar", data, work / "kemar_rooms", "--rooms=3")
    run = load_run(trained(work / "cnn", "--model=binaural_cnn", "--corpus", corpus, FOLD))

    @jax.jit
    def left_odds(windows: jax.Array) -> jax.Array:
        network = run.model.bind(run.variables)
        scores = network.heads(network.embed(Windows(windows[:, None], np.ones((BATCH, 1)))))
        return scores.direction[:, 90] - scores.direction[:, 270]

    for head in ("kemar", "room_a", "koeln"):
        test = open_corpus(heard_by(head, data, work / f"{head}2", "--fold=2"))
        clips = [clip for clip in test.clips if 15 <= clip.azimuth_deg % 180 <= 165]
        loud, truths, louder = [], [], []
        for clip in clips:
            samples = as_float(resample(test.read(clip.path), RATE_HZ))
            windows = samples[: len(samples) // WINDOW * WINDOW].reshape(-1, WINDOW, 2)
            power = np.square(windows).mean(axis=(1, 2))
            loud.append(windows[power >= power.max() / 100])
            truths += [clip.azimuth_deg < 180] * len(loud[-1])
            louder.append(np.greater(*samples.var(axis=0)) == truths[-1])
        windows = np.concatenate(loud)
        padded = np.pad(windows, ((0, -len(windows) % BATCH), (0, 0), (0, 0)))
        odds = np.concatenate([left_odds(part) for part in padded.reshape(-1, BATCH, WINDOW, 2)])
        ours = np.mean((odds[: len(windows)] > 0) == truths)
        rule = np.mean(np.greater(*windows.var(axis=1).T) == truths)
        print(f"{head}, {len(windows)} windows: {ours:.2%}; the louder ear: {rule:.2%}")
        out = work / "cnn" / head
        evaluated(out, "--workdir", work / "cnn", "--corpus", test.folder)
        rows = np.loadtxt(out / "predictions.csv", delimiter=",", skiprows=1, usecols=(1, 2))
        aside = rows[np.abs(rows[:, 0] % 180 - 90) <= 75]
        ours = np.mean(np.equal(*(aside.T < 180)))
        print(f"{head}, {len(clips)} clips: {ours:.2%}; the louder ear: {np.mean(louder):.2%}")


def room(data: Path, work: Path) -> None:
    run = trained(
        work / "surrey_run", *DIRECTION, "--corpus", heard_by("surrey", data, work / "surrey")
    )
    show("slcnet_plus, anechoic", metrics_in(run))
    test = heard_by("room_a", data, work / "room_a2", "--fold=2")
    methods = {
        "slcnet_plus": f"--workdir={run}",
        "localiser, measured head": f"--array={data / 'heads' / HEADS['surrey'][0]}",
        "localiser, sphere": "--array=head",
    }
    for name, flag in methods.items():
        show(f"{name}, room A", evaluated(run / name, flag, "--corpus", test))


def turning(data: Path, work: Path) -> None:
    corpus = heard_by("kemar", data, work / "kemar_rooms", "--rooms=3")
    run = trained(work / "kemar_run", *DIRECTION, "--corpus", corpus)
    for yaw_deg in (30, 0):
        walk = "--fold=2", "--motion=walk", "--scene_s=60", "--scenes=8", f"--yaw_deg={yaw_deg}"
        scenes = heard_by("koeln", data, work / f"walker{yaw_deg}", *walk)
        for name, flag in (("slcnet_plus", f"--workdir={run}"), ("localiser", "--array=head")):
            found = evaluated(run / f"{name}{yaw_deg}", flag, "--corpus", scenes)["tracking"][
                "filter"
            ]
            errors = f"{found['front_back_errors']:.1%} front-back errors, {found['mae_deg']:.1f}°"
            print(f"{name}, turning ±{yaw_deg}°: {errors}")


if __name__ == "__main__":
    run_parts(__doc__, sides, room, turning)
