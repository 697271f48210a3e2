"""`record --export`, `segment`, `responses` and `calibrate`."""

import json
import shutil

import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr

from sloclas_jax import score
from sloclas_jax.corpus import synthesis
from sloclas_jax.corpus.sounds import loudest_stretch
from sloclas_jax.geometry import load_array, turn_deg
from tests import signals
from tests.conftest import read_csv, read_metrics, refusal, sloclas

RATE = 16000


def response(azimuth_deg, rt60_s=0.3):
    """`(taps, 4)`: a plane wave at sample 40, and then a decaying tail."""
    taps = np.arange(int(rt60_s * RATE))[:, None]
    direct = np.sinc(taps - 40 - signals.arrival_s(azimuth_deg) * RATE) * (taps < 80)
    return direct + signals.hiss(direct.shape, 0.03) * 10 ** (-3 * taps / len(taps)) * (taps > 100)


def take(campaign, azimuth_deg, lead_s, drift):
    dry = soxr.resample(soundfile.read(campaign / "playback.wav")[0], 48000, RATE * (1 + drift))
    wet = scipy.signal.fftconvolve(np.pad(dry, int(lead_s * RATE))[:, None], response(azimuth_deg))
    return wet / 2 + signals.hiss(wet.shape, 0.002, azimuth_deg)


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    root = tmp_path_factory.mktemp("campaign")
    for number, name in enumerate(synthesis.CLASSES):
        (root / "sounds" / name).mkdir(parents=True)
        sound = synthesis.synthesise(name, np.random.default_rng(number))
        soundfile.write(root / f"sounds/{name}/x.wav", loudest_stretch(sound, 24000) / 2, 48000)
    flags = "--sounds", root / "sounds", "--array=respeaker_v2", "--out", root / "in"
    sloclas("record", "--export", *flags)
    assert "other sounds or settings" in refusal("record", "--export", *flags, "--gap_s=2")
    whole = take(root / "in", 270, 1, 0)
    takes = {
        "0_deg": take(root / "in", 0, 3, 2e-4),
        "90": take(root / "in", 90, 0.5, -2e-4),
        "Stopped 180°": take(root / "in", 180, 1, 0)[: 15 * RATE],
        "glitch_-90deg": np.delete(whole, np.s_[15 * RATE : 17 * RATE], axis=0),
        "45_deg": signals.hiss(whole.shape, 0.1),
    }
    for name, samples in takes.items():
        soundfile.write(root / f"in/takes/{name}.wav", samples, RATE, "PCM_24")
    return root / "in"


def test_takes_are_aligned_whatever_their_start_drift_or_end(campaign, tmp_path, capsys):
    sloclas("segment", campaign, "--out", tmp_path)
    assert "45_deg.wav: left out: it does not align" in capsys.readouterr().err
    outcomes = {float(row["azimuth_deg"]): row for row in read_csv(tmp_path / "takes.csv")}
    assert [int(outcomes[at]["clips"]) for at in (0, 90, 180, 45)] == [10, 10, 5, 0]
    assert int(outcomes[270]["clips"]) >= 6
    assert "lacks sounds 6-10" in outcomes[180]["message"]
    assert float(outcomes[0]["drift_ppm"]) == pytest.approx(200, abs=15)

    cues = {cue["source"]: cue for cue in read_csv(campaign / "cues.csv")}
    clocks = {0: (3, 1.0002), 90: (0.5, 0.9998), 180: (1, 1), 270: (1, 1)}
    for label, cut in zip(
        read_csv(tmp_path / "labels.csv"), read_csv(tmp_path / "cuts.csv"), strict=True
    ):
        cue, (lead_s, pace) = cues[label["source"]], clocks[float(label["azimuth_deg"])]
        start_s = lead_s + 40 / RATE + pace * float(cue["start_s"])
        start_s -= 2 * ("glitch" in cut["take"] and start_s > 15)
        assert (label["class"], float(cut["start_s"])) == (
            cue["class"],
            pytest.approx(start_s, abs=0.002),
        )
    assert "is part of" in refusal("segment", campaign / "takes", "--out", tmp_path / "other")
    assert (tmp_path / "cuts.html").read_text().count("<svg") == 5
    sloclas("eval", "--corpus", tmp_path, "--array=respeaker_v2", "--out", tmp_path / "eval")
    assert read_metrics(tmp_path / "eval")["mae_deg"] < 2


def test_sweeps_give_the_responses_and_the_rt60(campaign, tmp_path):
    sloclas("responses", campaign, "--out", tmp_path / "room")
    assert json.loads((tmp_path / "room/responses.json").read_text())["rt60_s"] == pytest.approx(
        0.3, rel=0.15
    )
    found, true = (
        np.fft.rfft(r, 16384, axis=0)
        for r in (soundfile.read(tmp_path / "room/090_deg.wav")[0], response(90))
    )
    cycles = np.fft.rfftfreq(16384)[:, None]
    found, true = (spectrum * (cycles > 0.01) * (cycles < 0.44) for spectrum in (found, true))
    delay = np.fft.irfft((found * true.conj()).sum(axis=1), 16384 * 128).argmax() / 128
    assert np.linalg.norm(
        2 * found * np.exp(2j * np.pi * cycles * delay) - true
    ) < 0.03 * np.linalg.norm(true)
    sloclas(
        "simulate",
        "--responses",
        tmp_path / "room",
        "--sounds_per_class=1",
        "--out",
        tmp_path / "clips",
    )
    assert len(read_csv(tmp_path / "clips/labels.csv")) == 40


def test_without_cues_takes_are_cut_by_energy(tmp_path):
    (tmp_path / "in").mkdir()
    cues = [(1, 0.5, 90, "low"), (3, 3, 90, "high")]
    soundfile.write(tmp_path / "in/90_Deg.wav", signals.scene(cues, 8), RATE)
    soundfile.write(tmp_path / "in/00_Deg.wav", signals.diffuse(4), RATE)
    sloclas("segment", tmp_path / "in", "--out", tmp_path / "out")
    edges_s = [
        float(cut[k]) for cut in read_csv(tmp_path / "out/cuts.csv") for k in ("start_s", "end_s")
    ]
    assert edges_s == pytest.approx([1, 1.5, 3, 4.5, 4.5, 6], abs=0.03)


@pytest.mark.parametrize(
    ("name", "azimuth_deg"),
    [("22,5_deg", 22.5), ("hall \N{MINUS SIGN}90 degrees", 270), ("take-45°", 45),
     ("ZOOM0045", None), ("az90_el30deg", None),
     ("take1_deg090", None), ("22_5_deg", None), ("3_degraded", None), ("001", None)],
)  # fmt: skip
def test_a_takes_name_gives_its_azimuth_or_is_refused(tmp_path, name, azimuth_deg):
    soundfile.write(tmp_path / f"{name}.wav", signals.scene([(1, 0.5, 90, "low")], 2), RATE)
    command = "segment", tmp_path, "--out", tmp_path.with_name(f"{tmp_path.name}_out")
    if azimuth_deg is None:
        assert "name it like 90_deg.wav" in refusal(*command)
    else:
        sloclas(*command)
        assert float(read_csv(command[-1] / "labels.csv")[0]["azimuth_deg"]) == azimuth_deg


UNEVEN_M = np.array([[0.05, 0, 0], [0, 0.03, 0], [-0.04, 0.01, 0], [0, -0.05, 0], [0.01, 0, 0]])


def write_clips(folder, sound, azimuths_deg=range(10, 360, 50)):
    folder.mkdir()
    for at in azimuths_deg:
        audio = sound(at)
        soundfile.write(
            folder / f"{at}.wav",
            audio + signals.hiss(audio.shape, seed=at) * audio.any(axis=0),
            RATE,
        )
    (folder / "labels.csv").write_text(
        "\n".join(["path,azimuth_deg", *(f"{at}.wav,{at}" for at in azimuths_deg)])
    )
    return "calibrate", "--corpus", folder, "--out", folder / "found.json"


def uneven(azimuth_deg):
    return signals.plane_wave(azimuth_deg, rate=RATE, positions_m=UNEVEN_M, seed=azimuth_deg)


@pytest.mark.parametrize("seed", range(4))
def test_any_turn_mirror_and_shuffle_is_undone(tmp_path, seed):
    random, mirrored = np.random.default_rng(seed), bool(seed % 2)
    rotation_deg, shuffle = random.uniform(0, 360), random.permutation(5)
    drawn = (UNEVEN_M @ [1, 1j, 0] * np.exp(-1j * np.radians(rotation_deg)))[shuffle]
    positions_m = np.c_[drawn.real, -drawn.imag if mirrored else drawn.imag]
    (tmp_path / "drawn.json").write_text(json.dumps({"positions_m": positions_m.tolist()}))
    sloclas(*write_clips(tmp_path / "clips", uneven), "--array", tmp_path / "drawn.json")
    found = json.loads((tmp_path / "clips/found.json").read_text())
    np.testing.assert_allclose(found["positions_m"], UNEVEN_M, atol=5e-4)
    assert abs(turn_deg(found["calibration"]["rotation_deg"], rotation_deg)) < 0.5
    assert (found["calibration"]["mirrored"], found["calibration"]["order"]) == (
        mirrored,
        np.argsort(shuffle).tolist(),
    )


def test_faulty_channels_are_named_and_one_azimuth_cannot_decide(tmp_path):
    (array := tmp_path / "drawn.json").write_text(json.dumps({"positions_m": UNEVEN_M.tolist()}))
    command = write_clips(tmp_path / "clips", lambda at: uneven(at) * [1, -1, 1, 0, 1])
    for path in (tmp_path / "clips").glob("*.wav"):
        soundfile.write(path, soundfile.read(path)[0][:, [0, 1, 2, 3, 2]], RATE)
    sloclas(*command, "--array", array)
    found = json.loads((tmp_path / "clips/found.json").read_text())["calibration"]
    assert (found["dead"], found["inverted"], found["duplicated"]) == ([3], [1], [[2, 4]])
    assert "exists" in refusal(*command[:3], "--array", array, "--out", array)
    sloclas(*write_clips(tmp_path / "two", uneven, [20, 70]), "--array", array)
    np.testing.assert_allclose(
        load_array(tmp_path / "two/found.json").positions_m, UNEVEN_M, atol=1e-3
    )
    assert "cannot show a mirror" in refusal(
        *write_clips(tmp_path / "one", uneven, [30, 210]), "--array", array
    )
    assert not (tmp_path / "one/found.json").exists()


def test_a_heads_swapped_ears_gains_and_reversed_yaw_are_found(tmp_path):
    command = write_clips(
        tmp_path / "clips",
        lambda at: signals.two_ears(at, 0.5)[:, ::-1] * [1.5, 1],
        range(0, 360, 30),
    )
    sloclas(*command, "--array=head")
    found = json.loads((tmp_path / "clips/found.json").read_text())["calibration"]
    assert (found["swapped_ears"], found["gain_difference_db"]) == (
        True,
        pytest.approx(3.5, abs=0.3),
    )
    for channels in (None, [0, 1]):
        (event,) = score(
            tmp_path / "clips/30.wav", array=tmp_path / "clips/found.json", channels=channels
        ).events
        assert event.azimuth_deg == pytest.approx(30, abs=5)

    scene = (
        "--array=head",
        "--rt60_s=0",
        "--scene_s=10",
        "--motion=sweep",
        "--yaw_deg=30",
        "--sounds_per_class=1",
    )
    sloclas("simulate", *scene, "--sample_rate=16000", "--out", tmp_path / "scene")
    other = shutil.copytree(tmp_path / "scene", tmp_path / "reversed")
    track = np.loadtxt(other / "tracks/scene000.csv", delimiter=",", skiprows=1) * [1, 1, -1]
    np.savetxt(
        other / "tracks/scene000.csv",
        track,
        "%.3f",
        ",",
        header="time_s,azimuth_deg,head_yaw_deg",
        comments="",
    )
    for folder in (tmp_path / "scene", other):
        sloclas("calibrate", "--corpus", folder, "--out", folder / "found.json")
        found = json.loads((folder / "found.json").read_text())["calibration"]
        assert (found["swapped_ears"], found["reversed_yaw"]) == (False, folder == other)
