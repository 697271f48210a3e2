import json
import shutil
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest
import soundfile

from sloclas_jax import files, load_run
from sloclas_jax.corpus import simulation
from sloclas_jax.settings import SimulateSettings
from tests import signals
from tests.conftest import QUICK, ROOT, read_csv, read_metrics, refusal, sloclas


def test_it_learns_direction_and_class_on_unheard_sounds(workdir):
    metrics = read_metrics(workdir)
    assert (metrics["split"], metrics["clips"], metrics["clips_of_trained_sources"]) == (
        "source",
        24,
        0,
    )
    assert metrics["mae_deg"] <= 3
    assert metrics["class_accuracy"] == 1
    assert len(read_csv(workdir / "predictions.csv")) == 24
    assert list((workdir / "tensorboard").glob("events.out.tfevents.*"))
    report = (workdir / "report.html").read_text()
    assert all(
        part in report for part in ("Learning curves", "by azimuth", "by class", "Confusion")
    )
    run = load_run(workdir)
    assert (run.classes, run.features.sample_rate) == (("high", "low"), 16000)
    assert run.trained_on.azimuths_deg == (0, 90, 180, 270)


def test_a_killed_run_resumes_to_the_same_weights(corpus, workdir, tmp_path):
    flags = ["--corpus", str(corpus), "--array=respeaker_v2", "--workdir", str(tmp_path), *QUICK]
    with subprocess.Popen([sys.executable, ROOT / "train.py", *flags]) as process:
        while not (tmp_path / "checkpoint.safetensors").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert "has not finished" in refusal("eval", "--workdir", tmp_path)
    sloclas("train", *flags)
    for name in ("weights.safetensors", "history.json", "metrics.json"):
        assert (tmp_path / name).read_bytes() == (workdir / name).read_bytes()


def test_a_run_is_never_overwritten_or_resumed_with_other_settings(tmp_path):
    corpus = signals.write_corpus(tmp_path / "corpus", sources=2)
    command = ["train", "--corpus", corpus, "--workdir", tmp_path / "run", "--epochs=1"]
    sloclas(*command)
    weights = (tmp_path / "run/weights.safetensors").read_bytes()
    assert "--lambda was 0.99, not 0.5" in refusal(*command, "--lambda=0.5")
    with files.claim_folder(tmp_path / "run"):
        assert "another process" in refusal(*command)
    soundfile.write(corpus / "low0_0.wav", signals.plane_wave(9, rate=16000), 16000)
    assert "has changed" in refusal(*command)
    assert (tmp_path / "run/weights.safetensors").read_bytes() == weights
    assert "holds files, but no run" in refusal("train", "--corpus", corpus, "--workdir", corpus)


def test_the_test_part_does_not_steer_training(tmp_path):
    corpus = signals.write_corpus(tmp_path / "corpus", sources=2)
    command = ["train", "--corpus", corpus, "--test_fold=2", "--epochs=2", "--workdir"]
    sloclas(*command, tmp_path / "a")
    for path in corpus.glob("*1_*.wav"):
        soundfile.write(path, signals.hiss((9999, 4), 0.2), 16000)
    sloclas(*command, tmp_path / "b")
    first, second = ((tmp_path / name / "weights.safetensors").read_bytes() for name in "ab")
    assert first == second


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--lambda=1.5", "--lambda must be from 0 to 1"),
        ("--lambda=nan", "--lambda"),
        ("--corpus=absent", "absent: no such corpus"),
        ("--channels=0,7", "--channels asks for 0,7"),
        ("--array=nonesuch", "nonesuch"),
        ("--epoch=3", "Unknown command line flag 'epoch'"),
    ],
)
def test_a_bad_flag_is_one_line(corpus, tmp_path, flag, cause):
    assert cause in refusal("train", "--corpus", corpus, "--workdir", tmp_path, flag)
    assert files.is_empty(tmp_path)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (None, "not readable as audio"),
        (np.zeros((0, 4)), "holds no samples"),
        (np.full((99, 4), np.nan), "NaN"),
        (np.zeros((99, 6)), "--channels"),
    ],
)
def test_a_bad_clip_is_named_before_training_starts(corpus, tmp_path, samples, cause):
    copy = shutil.copytree(corpus, tmp_path / "corpus")
    if samples is None:
        (copy / "high7_90.wav").write_text("not audio")
    else:
        soundfile.write(copy / "high7_90.wav", samples, 16000, "FLOAT")
    message = refusal("train", "--corpus", copy, "--workdir", tmp_path / "run")
    assert "high7_90.wav" in message
    assert cause in message
    assert files.is_empty(tmp_path / "run")


def test_fine_tuning_keeps_what_was_learnt_and_owns_up_to_it(corpus, workdir, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "corpus")
    labels = (copy / "labels.csv").read_text()
    (copy / "labels.csv").write_text(labels.replace(",high,high0,", ",another,high0,"))
    command = ["train", "--corpus", copy, "--init_from", workdir, "--epochs=1", "--test_fold=2"]
    sloclas(*command, "--learning_rate=1e-6", "--workdir", tmp_path / "run")
    assert load_run(tmp_path / "run").classes == ("another", "high", "low")
    metrics = read_metrics(tmp_path / "run")
    assert (metrics["class_accuracy"], metrics["mae_deg"] < 3) == (1, True)
    parts = {row["path"]: row["part"] for row in read_csv(workdir / "clips.csv")}
    tested = read_csv(tmp_path / "run/predictions.csv")
    assert metrics["clips_trained_on"] == sum(parts[row["path"]] == "train" for row in tested) > 0
    assert "takes 4 microphones" in refusal(
        *command, "--channels=0,1", "--workdir", tmp_path / "two"
    )


def test_the_bare_command_says_that_it_simulates(tmp_path, monkeypatch, capsys):
    small = SimulateSettings(sounds_per_class=2, azimuths_deg=(0, 90), rt60_s=0)
    monkeypatch.setattr(simulation, "BUILT_IN", small)
    monkeypatch.chdir(tmp_path)
    sloclas("train", "--lambda=0.99", "--epochs=1")
    assert "simulated" in capsys.readouterr().out.splitlines()[0]
    trained = read_metrics(tmp_path / "runs/default")
    sloclas("eval")
    assert read_metrics(tmp_path / "runs/default") == trained
    assert "are simulated" in (tmp_path / "runs/default/report.html").read_text()


def test_table2_gives_the_single_task_columns_beside_the_papers(corpus, tmp_path, capsys):
    sloclas("table2", "--corpus", corpus, "--workdir", tmp_path, "--epochs=1", "--batch_size=8")
    assert "(paper: 80.01%)" in capsys.readouterr().out
    table = json.loads((tmp_path / "table2.json").read_text())
    learnt = {
        name: [column["ours"][metric] is not None for metric in ("mae_deg", "class_accuracy")]
        for name, column in table.items()
    }
    assert learnt == {"direction": [True, False], "class": [False, True], "multitask": [True, True]}


def test_featall_trains_and_its_run_refuses_audio(corpus, tmp_path):
    random = np.random.default_rng(0)
    labels = random.integers(1, 3, 60)
    features = random.normal(size=(60, 27, 618)) + labels[:, None, None]
    features[:, 3:] = 0
    with h5py.File(tmp_path / "featall.mat", "w", userblock_size=512) as file:
        file["feat"], file["class"], file["doa"] = features.T, labels[None], 180.0 * labels[None]
    run = tmp_path / "run"
    sloclas("train", "--corpus", tmp_path / "featall.mat", "--workdir", run, *QUICK)
    assert read_metrics(run)["class_accuracy"] == 1
    rows = read_csv(run / "predictions.csv")
    assert {(r["class"], r["azimuth_deg"]) for r in rows} == {
        ("class01", "180.0"),
        ("class02", "0.0"),
    }
    assert "cannot take audio" in refusal("eval", "--workdir", run, "--corpus", corpus)
