"""Audio as it really comes, through `score`."""

import struct

import numpy as np
import pytest
import soundfile
import soxr

from sloclas_jax.geometry import angular_error_deg
from tests import signals
from tests.conftest import read_csv, refusal, sloclas

ARRAY = "--array=respeaker_v2"
CUES = [(1, 1, 81, "low"), (4, 1, 189, "high"), (7, 1, 278, "low")]
SCENE = signals.scene(CUES, 9)
HALF = len(SCENE) // 3


def scored(folder, *flags):
    """By each file's name: its row of files.csv, with its events."""
    out = folder.with_name("out")
    try:
        sloclas("score", folder, *flags, "--frames", "--out", out)
    except SystemExit as stop:
        assert "file(s) failed" in str(stop)  # noqa: PT017
    assert not any("nan" in (out / name).read_text() for name in ("events.csv", "frames.csv"))
    events = read_csv(out / "events.csv")
    return {
        row["file"].removeprefix(f"{folder}/"): {
            **row,
            "events": [e for e in events if e["file"] == row["file"]],
        }
        for row in read_csv(out / "files.csv")
    }


def azimuths_deg(row):
    return [float(event["azimuth_deg"]) for event in row["events"]]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    return tmp_path / "in"


def test_every_container_and_name_gives_the_same_events(folder):
    kinds = {
        "a.wav": ("WAV", "PCM_16"), "sub/a.wav": ("WAVEX", "PCM_24"), "B.WAV": ("WAV", "PCM_32"),
        "é [1].wav": ("WAVEX", "FLOAT"), "c.rf64": ("RF64", "PCM_16"), "d.w64": ("W64", "PCM_24"),
        "e f.FLAC": ("FLAC", "PCM_16"), "g.aiff": ("AIFF", "PCM_24"), "h.caf": ("CAF", "FLOAT"),
    }  # fmt: skip
    for name, (form, subtype) in kinds.items():
        soundfile.write(folder / name, np.rint(SCENE * 32768) / 32768, 16000, subtype, format=form)
    (folder / "__MACOSX").mkdir()
    for junk in ("._a.wav", ".DS_Store", "__MACOSX/a.wav", "notes.txt"):
        (folder / junk).write_text("junk")
    (folder / "sub/loop").symlink_to(folder)
    rows = scored(folder, ARRAY)
    assert set(rows) == set(kinds)
    assert azimuths_deg(rows["a.wav"]) == pytest.approx([81, 189, 278], abs=1)
    assert len({str([list(e.values())[1:] for e in row["events"]]) for row in rows.values()}) == 1
    assert {(row["status"], row["message"]) for row in rows.values()} == {("ok", "")}


def test_other_rates_and_a_boards_six_channels(folder, workdir):
    for rate in (22050, 48000):
        soundfile.write(folder / f"{rate}.wav", soxr.resample(SCENE, 16000, rate), rate)
    for count in (5, 6):
        soundfile.write(folder / f"{count}.wav", np.pad(SCENE, ((0, 0), (1, count - 5))), 16000)
    rows = scored(folder, ARRAY)
    assert (rows["5.wav"]["status"], "--channels" in rows.pop("5.wav")["message"]) == (
        "failed",
        True,
    )
    for row in rows.values():
        assert azimuths_deg(row) == pytest.approx([81, 189, 278], abs=1)


def test_a_wrong_length_is_recovered_whole(folder):
    soundfile.write(folder / "good.wav", SCENE, 16000)
    content = (folder / "good.wav").read_bytes()
    for claimed in (0, 1000, 2**32 - 1):
        (folder / f"{claimed}.wav").write_bytes(
            content[:40] + struct.pack("<I", claimed) + content[44:]
        )
    rows = scored(folder, ARRAY)
    good = rows.pop("good.wav")
    for row in rows.values():
        assert (row["status"], row["duration_s"], azimuths_deg(row)) == (
            "recovered",
            "9.0",
            azimuths_deg(good),
        )


def test_a_plain_wav_is_read_past_four_gibibytes(folder):
    """A sparse file of 64 channels, whose header's length has wrapped round."""
    wide = np.pad(SCENE[:48000], ((0, 0), (0, 60))).astype("<f8")
    soundfile.write(path := folder / "big.wav", wide[:0], 16000, "DOUBLE")
    header = path.read_bytes()
    with path.open("wb") as file:
        file.write(header[:-4] + struct.pack("<I", wide.nbytes))
        file.seek(2**32, 1)
        file.write(wide.tobytes())
    (row,) = scored(folder, ARRAY, "--channels=0,1,2,3").values()
    assert (row["status"], float(row["duration_s"])) == ("recovered", 527.288)
    assert azimuths_deg(row) == pytest.approx([81], abs=2)


def broken(channel, values, start=0):
    audio = SCENE.copy()
    audio[start:, channel] = values if np.isscalar(values) else values[start:]
    return audio


FAULTS = {
    "dead": (broken(2, 0), "channel 2 is dead", 3),
    "hiss": (broken(1, signals.hiss(len(SCENE), 0.005)), "channel 1 is dead or only noise", 3),
    "dies": (broken(0, 0, HALF), "channel 0 is dead or only noise for 6.0 s, from 3.0 s", 3),
    "turns_to_noise": (
        broken(3, signals.hiss(len(SCENE), 0.2), HALF),
        "channel 3 is dead or only noise",
        1,
    ),
    "two_dead": (SCENE * [1, 0, 0, 1], "channel 1 and 2 is dead", 0),
    "copied": (broken(1, SCENE[:, 0]), "channels 0 and 1 have the same signal", 0),
    "copied_later": (broken(1, SCENE[:, 0], 2 * HALF), "channels 0 and 1 have the same signal", 2),
    "inverted": (broken(1, -SCENE[:, 1]), "opposite polarity", 0),
    "offset": (SCENE + np.float32([0.3, 0, -0.2, 0.01]), "DC offset", 3),
    "clipped": ((40 * SCENE).clip(-1, 1), "clipping on channel 0, 1, 2, 3", 3),
    "not_finite": (
        broken(2, np.where(np.arange(len(SCENE)) % 5000, SCENE[:, 2], np.nan)),
        "NaN",
        3,
    ),
}


@pytest.mark.parametrize("trained", [False, True])
def test_a_faulty_channel_is_named_and_gives_no_confident_wrong_direction(folder, workdir, trained):
    for name, (audio, *_) in FAULTS.items():
        soundfile.write(folder / f"{name}.wav", audio, 16000, "FLOAT")
    rows = scored(folder, f"--workdir={workdir}" if trained else ARRAY)
    for name, (_, message, least) in FAULTS.items():
        row = rows[f"{name}.wav"]
        assert message in row["message"], name
        assert len(row["events"]) >= least, name
        for event in row["events"]:
            truth_deg = min(CUES, key=lambda cue: abs(cue[0] - float(event["start_s"])))[2]
            error_deg = angular_error_deg(float(event["azimuth_deg"]), truth_deg)
            assert error_deg <= 10 or float(event["azimuth_confidence"]) < 0.5, name


def test_a_head_with_one_ear_or_the_same_ear_twice_gives_no_direction(folder):
    audio = signals.two_ears(50, 3) + signals.hiss((48000, 2))
    soundfile.write(folder / "mono.wav", audio[:, [0, 0]], 16000)
    soundfile.write(folder / "deaf.wav", audio * [1, 0], 16000)
    deaf, mono = scored(folder, "--array=head").values()
    assert (deaf["events"], mono["events"]) == ([], [])
    assert "channel 1 is dead" in deaf["message"]
    assert "the same signal" in mono["message"]


def test_names_stay_text(folder, monkeypatch):
    monkeypatch.chdir(folder)
    soundfile.write("=1+1.wav", SCENE, 16000)
    (folder / "<script>.wav").write_text("junk")
    assert "1 file(s) failed" in refusal("score", ".", ARRAY, "--out=../out")
    assert read_csv(folder / "../out/events.csv")[0]["file"] == "'=1+1.wav"
    assert "<script>" not in (folder / "../out/summary.html").read_text()
