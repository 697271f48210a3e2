import contextlib
import os
import shutil
import subprocess
import sys
import time

import pytest


@contextlib.contextmanager
def started(*arguments, **options):
    """A command in a process of its own, and the address of its page."""
    command = [sys.executable, "-m", "sloclas_jax", *map(str, arguments), "--port=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            lines = iter(process.stdout.readline, b"")
            url = next(
                (line.split()[1].decode() for line in lines if line.startswith(b"Open")), None
            )
            assert url, process.stderr.read().decode()
            yield process, url
        finally:
            process.kill()


@pytest.fixture
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture
def sound_card(tmp_path):
    """A PulseAudio server of our own, whose input is what is played to it; and its environment."""
    if not shutil.which("pulseaudio"):
        pytest.skip("needs PulseAudio, PortAudio and ALSA's plugins")
    socket = tmp_path / "pulse"
    (tmp_path / ".asoundrc").write_text("pcm.virtual { type pulse\n hint.show on }\n")
    env = os.environ | {
        "HOME": str(tmp_path),
        "XDG_RUNTIME_DIR": str(tmp_path),
        "PULSE_SERVER": f"unix:{socket}.socket",
    }
    modules = [
        f"module-native-protocol-unix socket={socket}.socket auth-anonymous=1",
        "module-null-sink rate=16000 channels=2 norewinds=1",
    ]
    command = ["pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--realtime=no"]
    with subprocess.Popen([*command, *(f"--load={m}" for m in modules)], env=env) as server:
        while subprocess.run(["pactl", "info"], env=env, capture_output=True).returncode:
            assert server.poll() is None
            time.sleep(0.1)
        yield server, env
        server.kill()
