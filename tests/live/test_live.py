import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.parse

import numpy as np
import pytest
import soundfile
from pythonosc.osc_message import OscMessage
from pythonosc.udp_client import SimpleUDPClient

from sloclas_jax.live import server, yaw
from tests import signals
from tests.conftest import read_csv, refusal, sloclas
from tests.live.conftest import started

CUES = [(1, 1.5, 90, "low"), (3, 1.5, 180, "high")]
QUICKLY = ["--fast", "--port=0"]


def pcm(audio):
    return (audio * 32768).astype("<i2").tobytes()


def get(url, path="/", **headers):
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=30)
    connection.request("GET", path, headers=headers)
    return connection.getresponse()


def states(url):
    return (json.loads(line[6:]) for line in get(url, "/states") if line.startswith(b"data: "))


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.parametrize("trained", [False, True])
def test_a_file_gives_the_causal_frames_and_events_of_score(workdir, tmp_path, trained):
    soundfile.write(path := tmp_path / "in.wav", signals.scene(CUES, 12.34, 22050), 22050)
    method = f"--workdir={workdir}" if trained else "--array=respeaker_v2"
    sloclas("score", path, method, "--frames", "--format=csv", "--out", tmp_path / "score")
    sloclas("live", path, method, *QUICKLY, "--out", tmp_path / "live")
    for name in ("frames.csv", "events.csv"):
        live, scored = (read_csv(tmp_path / folder / name) for folder in ("live", "score"))
        assert len(live) == len(scored) > 1
        for ours, theirs in zip(live, scored, strict=True):
            for column, cell in ours.items():
                assert cell == theirs[column] or abs(float(cell) - float(theirs[column])) < 0.11
    assert "holds files" in refusal("live", path, method, *QUICKLY, "--out", tmp_path / "live")


def test_the_belief_goes_out_over_osc(tmp_path):
    soundfile.write(tmp_path / "in.wav", signals.scene(CUES[:1], 3), 16000)
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(5)
        osc = f"--osc=127.0.0.1:{listener.getsockname()[1]}"
        sloclas("live", tmp_path / "in.wav", "--array=respeaker_v2", osc, *QUICKLY)
        message = [OscMessage(listener.recv(4096)) for _ in range(20)][-1]
    assert (message.address, len(message.params), np.argmax(message.params)) == (
        "/heading",
        360,
        90,
    )
    assert sum(message.params) == pytest.approx(1, abs=1e-4)


def test_the_page_follows_the_source_and_keeps_a_class_as_text(browser, workdir, tmp_path):
    run = json.loads((workdir / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps({**run, "classes": ["<b>x", "low"]}))
    (tmp_path / "weights.safetensors").symlink_to(workdir / "weights.safetensors")
    audio, page, failures = signals.scene(CUES, 7), browser.new_page(), []
    page.on("pageerror", lambda error: failures.append(error))
    page.on("request", lambda request: request.url.startswith(url) or failures.append(request))
    with started("live", "-", "--workdir", tmp_path, "--sample_rate=16000") as (process, url):
        page.goto(url)
        for part, heading in zip(np.split(audio, [36000, 68000]), (90, 180), strict=False):
            process.stdin.write(pcm(part))
            process.stdin.flush()
            near = "|".join(str(heading + step) for step in range(-3, 4))
            page.locator("#heading", has_text=re.compile(f"^({near})°")).wait_for()
        page.locator("#class", has_text="<b>x").wait_for()
        process.stdin.write(pcm(audio[68000:]))
        process.stdin.flush()
        page.locator("#events", has_text="<b>x").wait_for()
        assert page.locator("#events b, #class b").count() == 0
        assert page.locator("#levels .gauge").count() == 4
        page.click("#spotlight")
        assert not page.is_visible("aside")
    assert failures == []


def test_with_no_input_a_walker_is_followed_until_ctrl_c():
    with started("live") as (process, url):
        state = next(state for state in states(url) if state["time_s"] > 6 and state["active"])
        assert abs((state["heading_deg"] - state["truth_deg"] + 180) % 360 - 180) < 15
        relative = np.sin(np.radians(state["truth_deg"] - state["yaw_deg"]))
        assert state["ears"]["time_ms"] == pytest.approx(0.6 * relative, abs=0.2)
        process.send_signal(signal.SIGINT)
        printed, errors = process.communicate(timeout=30)
    assert (process.returncode, b"0 overrun(s)" in printed, errors) == (0, True, b"")


def test_other_hosts_and_origins_are_refused_and_a_stalled_reader_holds_nothing_up():
    with server.serving("127.0.0.1", 0) as board:
        assert get(board.url).status == get(board.url, Host="localhost:1").status == 200
        assert get(board.url, Host="rebound.example").status == 403
        assert get(board.url, "/states", Origin="http://other.example").status == 403
        assert get(board.url, "/../settings.py").status == 404
        stalled = get(board.url, "/states")
        for number in range(2000):
            board.post({"number": number, "padding": "x" * 10_000})
        assert next(states(board.url))["number"] == 1999
        stalled.close()
        taken = f"--port={urllib.parse.urlsplit(board.url).port}"
        assert "choose another --port" in refusal("live", "-", "--array=head", taken)


def test_the_servo_sweeps_about_its_centre_and_its_loss_is_named():
    ours, theirs = os.openpty()
    log = yaw.YawLog(lambda _: np.array([time.monotonic()]))
    with yaw.sweeping(log, os.ttyname(theirs), (100, 80), 30), open(ours, closefd=False) as lines:
        pans, tilts = np.transpose([[int(n) for n in next(lines).split(",")] for _ in range(160)])
        assert (pans.min() <= 71, 129 <= pans.max() <= 130, set(tilts)) == (True, True, {80})
        assert abs(log(np.zeros(1))[0] - (pans[-1] - 100)) < 15
        os.close(ours)
        while not log.failure:
            time.sleep(0.01)
        assert "is it unplugged" in log.failure
    assert "no servo here" in refusal("live", "-", "--array=head", "--servo=absent", "--port=0")


def test_a_still_head_with_a_yaw_gives_one_unsure_event(tmp_path):
    soundfile.write(tmp_path / "in.wav", signals.two_ears(40, 8) + signals.hiss((128000, 2)), 16000)
    (tmp_path / "yaw.csv").write_text("time_s,head_yaw_deg\n0,10.3\n9,10.3\n")
    flags = "--array=head", "--yaw", tmp_path / "yaw.csv", "--out", tmp_path / "out"
    sloclas("live", tmp_path / "in.wav", *flags, *QUICKLY)
    (event,) = read_csv(tmp_path / "out/events.csv")
    assert float(event["azimuth_deg"]) == pytest.approx(50, abs=5)
    assert float(event["azimuth_confidence"]) < 0.7


def test_a_stop_keeps_the_event_under_way(tmp_path):
    flags = "--array=respeaker_v2", "--sample_rate=16000", "--out", tmp_path
    with started("live", "-", *flags) as (process, url):
        process.stdin.write(pcm(signals.scene([(1, 2, 90, "low")], 3)))
        process.stdin.flush()
        next(state for state in states(url) if state["time_s"] > 2.7)
        process.terminate()
        assert process.wait(timeout=30) == 0
    assert [float(e["azimuth_deg"]) for e in read_csv(tmp_path / "events.csv")] == pytest.approx(
        [90], abs=1
    )


def test_silence_and_an_inverted_channel_are_named(tmp_path, capsys):
    command = "live", tmp_path / "in.wav", "--array=respeaker_v2", *QUICKLY
    soundfile.write(tmp_path / "in.wav", np.zeros((80000, 4)), 16000)
    sloclas(*command)
    assert "is it muted" in capsys.readouterr().err
    soundfile.write(tmp_path / "in.wav", signals.scene(CUES[:1], 3) * [1, -1, 1, 1], 16000)
    assert "opposite polarity" in refusal(*command)


def test_a_yaw_over_osc_turns_the_answer_into_the_worlds_frame():
    port = free_udp_port()
    flags = "--array=respeaker_v2", "--sample_rate=16000", f"--yaw_port={port}", "--encoding=f32"
    with started("live", "-", *flags) as (process, _):
        SimpleUDPClient("127.0.0.1", port).send_message("/yaw", 25.0)
        time.sleep(0.5)
        printed, _ = process.communicate(signals.scene(CUES[:1], 3).tobytes(), timeout=60)
    assert "115°" in printed.decode()


def test_portaudio_captures_a_virtual_device_and_its_loss_is_named(sound_card, tmp_path):
    pulse, env = sound_card
    listing = [sys.executable, "-m", "sloclas_jax", "live", "--list_devices"]
    assert "virtual" in subprocess.check_output(listing, env=env, text=True)
    soundfile.write(tmp_path / "left.wav", signals.two_ears(40, 5), 16000)
    flags = "--array=head", "--device=virtual", "--input_channels=2", "--sample_rate=16000"
    with started("live", *flags, env=env) as (process, url):
        play = ["paplay", tmp_path / "left.wav"]
        threading.Thread(target=subprocess.run, args=[play], kwargs={"env": env}).start()
        state = next(s for s in states(url) if s["event"] or s["time_s"] > 20)
        assert state["heading_deg"] == pytest.approx(40, abs=5)
        pulse.kill()
        with contextlib.suppress(ValueError):
            errors = process.communicate(timeout=60)[1].decode()
    assert "is it unplugged" in errors
    assert "Traceback" not in errors
