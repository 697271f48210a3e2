import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
import soundfile

from sloclas_jax import load_run, runs, score
from sloclas_jax.features.looks import grid_of, looks_kernel
from sloclas_jax.geometry import PRESETS, angular_error_deg, unit_vectors
from sloclas_jax.settings import DataSettings, FeatureSettings, TrainSettings
from sloclas_jax.training import augmentation, calibration, losses, tapes
from sloclas_jax.training.dice import Dice
from sloclas_jax.training.examples import Examples, Feeder
from sloclas_jax.training.loop import Trainer
from sloclas_jax.training.packing import Packing
from sloclas_jax.training.symmetries import find_symmetries
from tests import signals
from tests.conftest import ROOT, read_csv, read_metrics, refusal, sloclas

PLUS = ["--model=slcnet_plus", "--batch_size=8"]
SETTINGS = FeatureSettings(16000, 5)
ARRAY = PRESETS["respeaker_v2"]


def in_labels(azimuth_deg):
    return (45 - azimuth_deg) % 360


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Trained on labels that are mirrored and turned against its array."""
    root = tmp_path_factory.mktemp("plus")
    corpus = signals.write_corpus(
        root / "corpus", sources=10, azimuths=range(0, 360, 60), first_s=0.9, step_s=0.01
    )
    header, *rows = (line.split(",") for line in (corpus / "labels.csv").read_text().splitlines())
    turned = [[path, str(in_labels(int(azimuth))), *rest] for path, azimuth, *rest in rows]
    (corpus / "labels.csv").write_text("\n".join(map(",".join, [header, *turned])))
    soundfile.write(root / "fan.wav", signals.hiss(30000, 0.1), 22050)
    flags = "--corpus", corpus, "--array=respeaker_v2", "--noise", root / "fan.wav", "--epochs=12"
    sloclas("train", *flags, *PLUS, "--workdir", root / "run")
    return root / "run"


def test_it_learns_in_the_labels_frame(run):
    metrics = read_metrics(run)
    assert (metrics["mae_deg"] < 1, metrics["class_accuracy"]) == (True, 1)
    assert metrics["calibration_error"] < 0.15


@pytest.mark.parametrize(("gain", "rate"), [(1, 16000), (0.01, 16000), (1, 44100)])
def test_it_scores_between_its_azimuths_at_any_gain_and_rate(run, gain, rate):
    cues = [(1, 1, 23, "low"), (4, 1, 217, "high")]
    events = score(gain * signals.scene(cues, 6, rate), rate, run=run, frames=True).events
    assert [event.class_name for event in events] == ["low", "high"]
    for event, cue in zip(events, cues, strict=True):
        assert angular_error_deg(event.azimuth_deg, in_labels(cue[2])) < 1.5


def test_a_sound_of_no_trained_class_is_unknown(run, tmp_path):
    beeps = (
        signals.plane_wave(70, 1, 16000, band_hz=(2000, 2100))
        * (np.arange(16000) % 2000 < 900)[:, None]
    )
    audio = signals.diffuse(3)
    audio[16000:32000] += 3 * beeps
    (event,) = score(audio, 16000, run=run).events
    assert (event.class_name, event.class_probability > 0.5) == ("unknown", True)

    soundfile.write(tmp_path / "beeps.wav", audio[16000:32000], 16000)
    known = run.parent / "corpus/low3_60.wav"
    (tmp_path / "labels.csv").write_text(f"path,azimuth_deg,class\nbeeps.wav,0,beep\n{known},0,low")
    sloclas("eval", "--workdir", run, "--corpus", tmp_path, "--out", tmp_path / "out")
    assert read_metrics(tmp_path / "out")["unknown_auroc"] == 1
    assert read_csv(tmp_path / "out/predictions.csv")[0]["predicted_class"] in ("low", "high")


def test_it_moves_to_an_array_of_sixteen_with_no_classes_and_no_geometry(run, tmp_path):
    positions_m = 0.04 * unit_vectors(np.random.default_rng(0).uniform(0, 360, 16))
    lines = ["path,azimuth_deg"]
    for azimuth in range(0, 360, 30):
        audio = signals.plane_wave(azimuth, 0.2, 16000, seed=azimuth, positions_m=positions_m)
        soundfile.write(tmp_path / f"{azimuth}.wav", audio + signals.hiss(audio.shape), 16000)
        lines.append(f"{azimuth}.wav,{azimuth}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    flags = "--corpus", tmp_path, "--init_from", run, "--epochs=1", "--workdir", tmp_path / "run"
    assert "add --model=slcnet_plus" in refusal("train", *flags)
    sloclas("train", *flags, *PLUS)
    assert read_metrics(tmp_path / "run")["mae_deg"] < 1.5
    assert load_run(tmp_path / "run").classes == ()
    assert json.loads((tmp_path / "run/run.json").read_text())["microphones"] == 16


def test_the_plain_look_is_the_covariance_of_the_middle_frames():
    chunk = signals.hiss((3, SETTINGS.span(1)), 1.0)
    frames = np.lib.stride_tricks.sliding_window_view(chunk, 320, axis=1)[:, ::160][:, 4:12]
    grid = grid_of(SETTINGS)
    spectra = np.fft.rfft(frames * np.hanning(321)[:-1], 512)[..., grid.bins]
    spectra = spectra.reshape(3, 8, grid.bands, grid.width)
    covariance = np.einsum("itbk,jtbk->ijb", spectra, spectra.conj())
    pairs = covariance[np.triu_indices(3, 1)]
    expected = np.concatenate([covariance[range(3), range(3)].real, pairs.real, pairs.imag])
    plain = jax.jit(looks_kernel, static_argnums=1)(chunk, SETTINGS).plain
    np.testing.assert_allclose(plain[0], expected, atol=0.05)


def test_each_symmetry_is_the_turn_or_mirror_that_it_claims():
    symmetries = find_symmetries(ARRAY, 4)
    assert len(symmetries.orders) == 8
    for order, sign, turn_deg in zip(*symmetries, strict=True):
        moved = signals.arrival_s(sign * 17.0 + turn_deg)
        np.testing.assert_allclose(signals.arrival_s(17)[order], moved, atol=1e-9)


def make_examples():
    azimuth_deg = np.arange(0.0, 360, 45)
    rows = [tapes.to_rows(signals.plane_wave(a, 0.24, 16000), SETTINGS) for a in azimuth_deg]
    return Examples(np.concatenate(rows), np.full(8, 4), azimuth_deg, np.arange(8) % 2)


def test_augmentation_keeps_each_label_true():
    batch = Feeder(make_examples()).batch(Packing(np.arange(8), 8, 32))
    around = augmentation.Surroundings(np.zeros((1, 4, 2, 1280), "f4"), find_symmetries(ARRAY, 4))

    @jax.jit
    def disturb(key, around):
        return augmentation.disturb(Dice(key, 8), batch, around, looks_kernel, SETTINGS)

    turned = 0
    for seed in range(5):
        heard = jax.device_get(disturb(jax.random.key(seed), around))
        turned += np.sum(heard.azimuth_deg != batch.azimuth_deg)
        for clip, azimuth_deg in enumerate(heard.azimuth_deg):
            entries = heard.features.plain[heard.owners == clip][..., 6:14].sum(axis=(0, 2))
            phases = np.angle(entries[4:10] + 1j * entries[10:])
            found_deg = np.degrees(np.arctan2(-phases[4], -phases[1]))
            assert angular_error_deg(found_deg, azimuth_deg) < 20
    assert turned > 3


def test_a_silent_clip_has_a_finite_gradient():
    gradient = jax.grad(lambda logits: losses.bearing_loss(logits, np.zeros(1)).sum())
    assert np.isfinite(gradient(np.zeros((1, 360), np.float32))).all()


def test_a_temperature_is_recovered_from_enough_sounds():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(5000, 5))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    outputs = calibration.Outputs(np.zeros((5000, 360)), 3 * logits, None)
    heard, usual = calibration.Heard(outputs, truth * 0.0, truth), {"direction": 1, "classes": 1}
    assert calibration.fit_temperatures(usual, heard, 5000)["classes"] == pytest.approx(3, rel=0.1)
    assert calibration.fit_temperatures(usual, heard, 2)["classes"] < 1.2


def make_trainer():
    settings = TrainSettings(model="slcnet_plus", batch_size=8, epochs=4)
    trained_on = runs.Provenance("waves", True, "none", "", (), None)
    run = runs.Run(settings, DataSettings(), trained_on, SETTINGS, 4, ARRAY, ("a", "b"), ARRAY)
    return Trainer(run, make_examples(), {"train": np.arange(8)})


def first_loss():
    trainer = make_trainer()
    return trainer.train_epoch(trainer.initial_state(), 1)[1]


def test_four_devices_have_the_loss_of_one_and_the_step_lowers_for_accelerators():
    forced = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    code = "from tests.training.test_plus import *; print(first_loss())"
    command = [sys.executable, "-c", code]
    with subprocess.Popen(
        command, env=os.environ | forced, cwd=ROOT, stdout=subprocess.PIPE
    ) as four:
        one = first_loss()
        assert float(four.communicate()[0]) == pytest.approx(one, rel=1e-3)
    trainer = make_trainer()
    inputs = jax.device_get((trainer.initial_state(), next(trainer.batches(1))))
    exported = jax.export.export(trainer.train_step, platforms=["cuda", "tpu"])(*inputs)
    assert exported.platforms == ("cuda", "tpu")
