"""Simulated campaigns: the cuts of `segment`, and what `responses` and `calibrate` find."""

import json
import shutil
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr

from benchmarks.commands import quietly, read_csv, run_parts, simulated
from sloclas_jax.corpus.acoustics import Acoustics, open_acoustics
from sloclas_jax.corpus.campaign import playback, takes
from sloclas_jax.geometry import load_array
from sloclas_jax.settings import SimulateSettings


def record_take(folder: Path, acoustics: Acoustics, azimuth_deg: float, random, snr_db: float):
    """Writes a take that starts early and drifts. Gives the take's time for the playback's."""
    (samples, played_rate), rate = playback.load(folder).audio, acoustics.sample_rate
    lead, stretch = int(random.uniform(0, 8) * rate), 1 + random.uniform(-2e-4, 2e-4)
    dry = soxr.resample(samples[:, 0] / np.float32(32768), played_rate, rate * stretch, "VHQ")
    response = acoustics.response(azimuth_deg, 0)
    wet = scipy.signal.oaconvolve(np.pad(dry, (lead, rate))[None], response, axes=1).T
    # The playback's sounds have an RMS of 0.1 at most.
    wet *= 0.2 * dry.std() / wet.std()
    wet += random.standard_normal(wet.shape, np.float32) * 0.02 * 10 ** (-snr_db / 20)
    soundfile.write(takes.take_path(folder, azimuth_deg), wet, rate, "PCM_24")
    envelope = np.abs(response).max(axis=0)
    arrival = np.argmax(envelope > envelope.max() / 4)
    return lambda time_s: (lead + arrival) / rate + stretch * time_s


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def cuts(data: Path, work: Path) -> None:
    root, random = fresh(work / "campaign"), np.random.default_rng(0)
    rows = [row for row in read_csv(data / "esc10/labels.csv") if row["fold"] != "1"]
    lines = [
        f"{(data / 'esc10' / r['path']).resolve()},{r['class']},{r['path']}"
        for r in random.permutation(rows)[:100]
    ]
    root.mkdir()
    (root / "sounds.csv").write_text("\n".join(["path,class,source", *lines]))
    quietly("record", "--export", "--sounds", root / "sounds.csv", "--out", root / "in")
    acoustics = open_acoustics(SimulateSettings(rt60_s=0.5, sample_rate=16000))
    clocks = {at: record_take(root / "in", acoustics, at, random, 20) for at in range(0, 360, 15)}
    quietly("segment", root / "in", "--out", root / "clips")
    cues = {cue.source: cue for cue in playback.load(root / "in").cues}
    labels, found = (read_csv(root / "clips" / name) for name in ("labels.csv", "cuts.csv"))
    errors_ms = [
        1000
        * abs(
            float(cut["start_s"])
            - clocks[float(label["azimuth_deg"])](cues[label["source"]].start_s)
        )
        for label, cut in zip(labels, found, strict=True)
    ]
    right = sum(cues[label["source"]].class_name == label["class"] for label in labels)
    print(f"{len(labels)} clips, {right} labelled right; worst {max(errors_ms):.2f} ms off")


def responses(data: Path, work: Path) -> None:
    root, random = fresh(work / "sweeps"), np.random.default_rng(0)
    quietly("record", "--export", "--out", root / "in")
    originals = open_acoustics(SimulateSettings(responses=str(data / "tamago-responses")))
    for azimuth_deg in originals.ring_deg:
        record_take(root / "in", originals, azimuth_deg, random, 40)
    quietly("responses", root / "in", "--out", root / "out")
    recovered = open_acoustics(SimulateSettings(responses=str(root / "out")))
    low_hz, high_hz = json.loads((root / "out/responses.json").read_text())["band_hz"]
    cycles = np.fft.rfftfreq(8192)
    used, errors_db, skews = (low_hz < 16000 * cycles) & (16000 * cycles < high_hz), [], []
    for at in originals.ring_deg:
        one, other = (
            np.fft.rfft(each.response(at, 0), 8192) * used for each in (originals, recovered)
        )
        # A take has no absolute time or gain, so one of each is fitted, for all channels alike.
        delays = np.fft.irfft(other * one.conj(), 8192 * 512).argmax(axis=1) / 512
        other = other * np.exp(2j * np.pi * cycles * delays.mean())
        misfit = other * np.vdot(other, one).real / np.vdot(other, other).real - one
        errors_db.append(20 * np.log10(np.linalg.norm(misfit) / np.linalg.norm(one)))
        skews.append(np.ptp(delays))
    print(f"Worst response: {max(errors_db):.1f} dB; delays off by {max(skews):.3f} sample")


def calibration(data: Path, work: Path) -> None:
    random, sounds = (
        np.random.default_rng(0),
        ("--sounds", data / "esc10", "--fold=2", "--azimuths_per_sound=3"),
    )
    for name, flags in {"studio": [], "tamago": ["--responses", data / "tamago-responses"]}.items():
        corpus, errors_deg = simulated(work / f"{name}_few", *sounds, *flags), []
        truth = np.array(load_array(corpus / "array.json").positions_m) @ [1, 1j, 0]
        for trial in range(6):
            drawn = (truth.conj() if trial % 2 else truth) * np.exp(2j * np.pi * random.random())
            drawn = random.permutation(drawn) if trial > 1 else drawn
            (work / "drawn.json").write_text(
                json.dumps({"positions_m": np.c_[drawn.real, drawn.imag].tolist()})
            )
            quietly(
                "calibrate",
                "--corpus",
                corpus,
                "--array",
                work / "drawn.json",
                "--out",
                work / "found.json",
            )
            found = np.array(load_array(work / "found.json").positions_m) @ [1, 1j, 0]
            errors_deg.append(np.abs(np.degrees(np.angle(found / truth))).max())
        print(f"{name}: the worst microphone is {max(errors_deg):.2f}° from its place")


if __name__ == "__main__":
    run_parts(__doc__, cuts, responses, calibration)
