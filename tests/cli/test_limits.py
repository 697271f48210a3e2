"""Limits, damage and interruptions."""

import json
import shutil
import signal
import struct
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest
import soundfile

from sloclas_jax import files
from sloclas_jax.cli.main import COMMANDS
from tests import signals
from tests.conftest import read_csv, refusal, sloclas

COMMAND = [sys.executable, "-m", "sloclas_jax"]


def one_clip(folder, samples, rate=16000, name="a.wav"):
    soundfile.write(folder / name, samples, rate)
    (folder / "labels.csv").write_text(f"path,azimuth_deg\n{name},0\n")
    return "eval", "--corpus", folder, "--array=respeaker_v2", "--out", folder / "out"


@pytest.mark.parametrize(
    ("shape", "rate", "cause"),
    [
        ((99, 4), 768_000, "768000 Hz is outside"),
        ((99, 1000), 16000, "--channels"),
        ((301 * 4000, 4), 4000, "over the limit of 300 s"),
    ],
)
def test_past_a_limit_is_refused(tmp_path, shape, rate, cause):
    assert cause in refusal(*one_clip(tmp_path, np.zeros(shape, np.int16), rate))


def test_too_many_classes_are_refused(tmp_path):
    for number in range(1001):
        (tmp_path / f"{number}.wav").touch()
    lines = [f"{number}.wav,0,{number}" for number in range(1001)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,azimuth_deg,class", *lines]))
    assert "limit of 1000" in refusal("train", "--corpus", tmp_path, "--workdir", tmp_path / "run")


def test_a_header_of_billions_of_frames_allocates_nothing(tmp_path):
    evaluate = one_clip(tmp_path, signals.scene([(1, 1, 50, "low")], 3), name="a.flac")
    content = bytearray((tmp_path / "a.flac").read_bytes())
    content[21:26] = struct.pack(">Q", (content[21] & 0xF0) << 32 | 0xF_0000_0000)[3:]
    (tmp_path / "a.flac").write_bytes(content)

    def capped(*arguments):
        cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))"
        code = f"{cap}; from sloclas_jax.cli.main import main; main()"
        return subprocess.run(
            [sys.executable, "-c", code, *arguments], capture_output=True, text=True
        )

    assert "a.flac: lasts 4026532 s by its header" in capped(*evaluate).stderr
    capped("score", tmp_path / "a.flac", "--array=respeaker_v2", "--out", tmp_path / "scored")
    assert read_csv(tmp_path / "scored/files.csv")[0]["status"] == "recovered"
    assert len(read_csv(tmp_path / "scored/events.csv")) == 1


def test_a_zip_is_never_unpacked(tmp_path, monkeypatch):
    (tmp_path / "deep/down").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "deep/down")
    soundfile.write(tmp_path / "a.wav", signals.plane_wave(90, rate=16000), 16000)
    with zipfile.ZipFile("corpus.zip", "w") as archive:
        for top in ("", "../../"):
            name = f"{top}Segmented_Sound/class01/class01_90/a.wav"
            archive.writestr(name, (tmp_path / "a.wav").read_bytes())
    sloclas("eval", "--corpus=corpus.zip", "--array=respeaker_v2", "--out=out")
    assert len(read_csv(tmp_path / "deep/down/out/predictions.csv")) == 1
    assert not list(tmp_path.rglob("Segmented_Sound"))


def test_a_flipped_bit_or_another_runs_description_is_damage(workdir, tmp_path):
    copy = shutil.copytree(workdir, tmp_path / "run")
    described = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps({**described, "classes": ["a", "b", "c"]}))
    assert "not the weights that run.json describes" in refusal("eval", "--workdir", copy)
    content = bytearray((copy / "weights.safetensors").read_bytes())
    content[len(content) // 2] ^= 1
    (copy / "weights.safetensors").write_bytes(content)
    assert "checksum is wrong" in refusal("eval", "--workdir", copy)


def test_ctrl_c_exits_cleanly_and_the_work_resumes_once_the_folder_is_free(tmp_path, capsys):
    soundfile.write(tmp_path / "0.wav", signals.scene([(1, 1, 50, "low")], 60), 16000)
    (tmp_path / "in").mkdir()
    for number in range(150):
        (tmp_path / f"in/{number}.wav").symlink_to(tmp_path / "0.wav")
    command = [
        "score",
        tmp_path / "in",
        "--array=respeaker_v2",
        "--format=csv",
        "--out",
        tmp_path / "out",
    ]
    with subprocess.Popen([*COMMAND, *command], stderr=subprocess.PIPE, text=True) as process:
        while not list(tmp_path.glob("out/results/*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].strip() == "Interrupted. The same command resumes."
    assert process.returncode == 130
    with files.claim_folder(tmp_path / "out"):
        assert "another process" in refusal(*command)
    sloclas(*command)
    assert "; 0 file(s) were already done" not in capsys.readouterr().out
    assert len(read_csv(tmp_path / "out/events.csv")) == 150


def test_a_missing_extra_names_its_install_command(corpus, tmp_path, monkeypatch):
    for module in ("pyarrow.csv", "apache_beam", "tensorflow"):
        monkeypatch.setitem(sys.modules, module, None)
    score = "score", corpus, "--array=respeaker_v2", "--out", tmp_path
    assert "pip install 'sloclas-jax[parquet]'" in refusal(*score, "--format=parquet")
    assert "pip install 'sloclas-jax[beam]'" in refusal(*score, "--runner=DirectRunner")
    assert "pip install 'sloclas-jax[tfds]'" in refusal("builders")


def test_the_overview_lists_every_command(capsys):
    sloclas("--help")
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:]] == list(COMMANDS)
