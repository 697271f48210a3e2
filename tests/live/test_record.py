import signal
import subprocess
import sys

import soundfile

from tests import signals
from tests.conftest import read_csv, sloclas
from tests.live.conftest import started

DEVICE = "--device=virtual", "--input_channels=2", "--sample_rate=16000", "--array=head"


def test_a_campaign_is_guided_resumed_and_cut(sound_card, browser, tmp_path):
    _, env = sound_card
    soundfile.write(tmp_path / "hiss.wav", signals.hiss(4000, 0.1), 16000)
    flags = (
        "--sounds",
        tmp_path / "hiss.wav",
        "--speaker=virtual",
        "--azimuths_deg=0,135",
        "--gap_s=0.2",
    )
    command, page = ("record", *DEVICE, *flags, "--out", tmp_path / "in"), browser.new_page()
    with started(*command, env=env) as (process, url):
        page.goto(url)
        process.stdin.write(b"\n")
        process.stdin.flush()
        page.locator("#heading", has_text="135°").wait_for(timeout=60_000)
        process.stdin.write(b"\n")
        process.stdin.flush()
        page.locator("#detail", has_text="Recording").wait_for()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == 130
    page.close()
    (first,) = (tmp_path / "in/takes").iterdir()
    kept = first.read_bytes()
    with started(*command, "--move_s=0", env=env) as (process, _):
        assert b"Recorded 1 take(s)" in process.communicate(timeout=60)[0]
    assert first.read_bytes() == kept
    sloclas("segment", tmp_path / "in", "--out", tmp_path / "clips")
    assert [row["azimuth_deg"] for row in read_csv(tmp_path / "clips/labels.csv")] == [
        "0.0",
        "135.0",
    ]


def test_a_person_is_warned_of_clipping_and_a_dead_channel(sound_card, tmp_path):
    _, env = sound_card
    soundfile.write(
        tmp_path / "loud.wav", (signals.hiss((480_000, 2), 0.5) * [1, 0]).clip(-1, 1), 16000
    )
    flags = (
        "--person",
        "--positions=1",
        "--take_s=2",
        "--move_s=0",
        "--port=0",
        "--out",
        tmp_path / "in",
    )
    with subprocess.Popen(["paplay", tmp_path / "loud.wav"], env=env) as player:
        command = [sys.executable, "-m", "sloclas_jax", "record", *DEVICE, *flags]
        errors = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60).stderr
        player.kill()
    assert "Channel 0 is clipping" in errors
    assert "Channel 1 is dead" in errors
    assert soundfile.info(tmp_path / "in/takes/000_deg.wav").duration >= 2
