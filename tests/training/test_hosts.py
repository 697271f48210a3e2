import json
import shutil
import socket
import subprocess
import sys

import pytest

from tests.conftest import read_metrics, sloclas


def in_two_processes(*arguments, workdirs):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        hosts = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"
    command = [sys.executable, "-m", "sloclas_jax", *arguments, *hosts]
    processes = [
        subprocess.Popen(
            [*command, f"--process_id={number}", "--workdir", workdir],
            stderr=subprocess.PIPE,
            text=True,
        )
        for number, workdir in enumerate(workdirs)
    ]
    try:
        return [(process.communicate(timeout=240)[1], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_two_processes_train_as_one_does_and_only_the_first_writes(corpus, tmp_path):
    train = "train", "--corpus", corpus, "--epochs=2", "--batch_size=16", "--learning_rate=1e-5"
    sloclas(*train, "--workdir", tmp_path / "one")
    outcomes = in_two_processes(*train, workdirs=[tmp_path / "two", tmp_path / "unused"])
    assert [code for _, code in outcomes] == [0, 0], outcomes
    assert not (tmp_path / "unused").exists()
    one, two = (
        json.loads((tmp_path / name / "history.json").read_text()) for name in ("one", "two")
    )
    assert [epoch["train/loss"] for epoch in two] == pytest.approx(
        [epoch["train/loss"] for epoch in one], rel=1e-3
    )
    assert (
        read_metrics(tmp_path / "two")["class_accuracy"]
        == read_metrics(tmp_path / "one")["class_accuracy"]
    )
    assert (tmp_path / "two/clips.csv").read_text() == (tmp_path / "one/clips.csv").read_text()


def test_a_bad_clip_in_one_share_stops_both(corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "corpus")
    (copy / "low1_90.wav").write_text("not audio")
    outcomes = in_two_processes(
        "train", "--corpus", copy, "--test_fold=2", workdirs=[tmp_path / "run"] * 2
    )
    assert all(code == 1 and "low1_90.wav: not readable" in errors for errors, code in outcomes)
