import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from sloclas_jax import score
from sloclas_jax.cli.main import COMMANDS
from tests import signals
from tests.conftest import QUICK, read_csv, read_metrics, refusal, sloclas


def test_eval_repeats_what_training_reported(workdir, tmp_path):
    sloclas("eval", "--workdir", workdir, "--out", tmp_path)
    assert read_metrics(tmp_path) == read_metrics(workdir)
    assert read_csv(tmp_path / "predictions.csv") == read_csv(workdir / "predictions.csv")


def test_eval_says_how_much_of_a_copied_corpus_was_trained_on(corpus, workdir, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "copy")
    sloclas("eval", "--workdir", workdir, "--corpus", copy, "--out", tmp_path / "out")
    metrics = read_metrics(tmp_path / "out")
    assert (metrics["clips"], metrics["clips_trained_on"]) == (80, 52)


def test_another_rate_a_six_channel_board_and_a_new_class(workdir, tmp_path):
    lines = ["path,azimuth_deg,class"]
    for azimuth, name in ((90, "low"), (180, "=<script>x</script>")):
        audio = signals.plane_wave(azimuth, rate=44100, band_hz=signals.BANDS_HZ["low"])
        board = np.pad(audio, ((0, 0), (1, 1))) + signals.hiss((len(audio), 6), 0.003)
        soundfile.write(tmp_path / f"{azimuth}.flac", board, 44100)
        lines.append(f"{azimuth}.flac,{azimuth},{name}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    out = tmp_path / "out"
    sloclas("eval", "--workdir", workdir, "--corpus", tmp_path, "--out", out)
    metrics = read_metrics(out)
    assert (metrics["doa_accuracy"], metrics["class_accuracy"]) == (1, 1)
    assert (metrics["clips_of_known_class"], metrics["clips_trained_on"]) == (1, 0)
    assert read_csv(out / "predictions.csv")[1]["class"].startswith("'=")
    assert "<script>" not in (out / "report.html").read_text()


def test_a_run_remembers_its_channels_and_notices_changed_labels(tmp_path):
    corpus, run = signals.write_corpus(tmp_path / "corpus"), tmp_path / "run"
    (corpus / "array.json").write_text(json.dumps({"positions_m": signals.RESPEAKER_M.tolist()}))
    sloclas("train", "--corpus", corpus, "--workdir", run, "--channels=1,2,3,0", *QUICK)
    sloclas("eval", "--corpus", corpus, "--workdir", run)
    assert read_metrics(run / "eval/corpus")["mae_deg"] < 10
    (event,) = score(corpus / "low5_90.wav", run=run).events
    assert event.azimuth_deg == pytest.approx(90, abs=2)
    labels = corpus / "labels.csv"
    labels.write_text(labels.read_text().replace(",90,", ",95,"))
    assert "the label of" in refusal("eval", "--workdir", run)


def test_another_array_is_refused(workdir, tmp_path):
    array = tmp_path / "array.json"
    array.write_text(json.dumps({"positions_m": (2 * signals.RESPEAKER_M).tolist()}))
    assert "not the array" in refusal("eval", "--workdir", workdir, "--array", array)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("weights.safetensors", "junk", "damaged"),
        ("run.json", '{"format_version": 1}', "damaged"),
        ("run.json", '{"format_version": 99}', "newer"),
    ],
)
def test_a_damaged_or_newer_run_is_named(workdir, tmp_path, name, content, cause):
    copy = shutil.copytree(workdir, tmp_path / "run")
    (copy / name).write_text(content)
    message = refusal("eval", "--workdir", copy)
    assert name in message
    assert cause in message


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_needs_no_jax(command):
    code = "import sys; sys.modules['jax'] = None; from sloclas_jax.cli.main import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", code, command, "--help"], text=True)
    assert f"Example: sloclas {command}" in printed


@pytest.mark.parametrize("noise", ["pink", "recorded"])
def test_a_noise_study_puts_the_localiser_beside_the_run(workdir, tmp_path, noise):
    if noise == "recorded":
        noise = tmp_path / "fan.wav"
        soundfile.write(noise, signals.plane_wave(45, rate=44100), 44100)
    out = tmp_path / "out"
    sloclas("eval", "--workdir", workdir, "--noise", noise, "--snr_db=60,-30", "--out", out)
    methods = read_metrics(out)["noise_study"]["methods"]
    assert list(methods) == ["slcnet", "training-free localiser"]
    for quiet, loud in methods.values():
        assert quiet["mae_deg"] < 3 < 30 < loud["mae_deg"]
    assert "SNR (dB)" in (out / "report.html").read_text()


def test_an_array_alone_scores_the_localiser(corpus, tmp_path):
    sloclas("eval", "--corpus", corpus, "--array=respeaker_v2", "--out", tmp_path)
    metrics = read_metrics(tmp_path)
    assert (metrics["clips"], metrics["class_accuracy"]) == (80, None)
    assert metrics["mae_deg"] < 0.5


@pytest.mark.parametrize("motion", ["still", "sweep", "walk"])
def test_simulated_scenes_are_tracked(tmp_path, motion):
    soundfile.write(tmp_path / "hiss.wav", signals.hiss(32000, 0.1), 16000)
    scene = [
        "--scene_s=20",
        "--scenes=2",
        f"--motion={motion}",
        "--rt60_s=0",
        "--sample_rate=16000",
    ]
    noise = ["--noise=white", "--diffuse", "--snr_db=5"]
    sloclas(
        "simulate", "--sounds", tmp_path / "hiss.wav", "--out", tmp_path / "scenes", *scene, *noise
    )
    sloclas(
        "eval", "--corpus", tmp_path / "scenes", "--array=respeaker_v2", "--out", tmp_path / "out"
    )
    metrics = read_metrics(tmp_path / "out")
    assert metrics["active_segments"] > (50 if motion == "still" else 450)
    assert metrics["mae_deg"] == metrics["tracking"]["filter"]["mae_deg"] < 1.5
    assert metrics["tracking"]["smoother"]["mae_deg"] <= metrics["tracking"]["raw"]["mae_deg"]
    assert (tmp_path / "out/report.html").read_text().count("<svg") == 2
