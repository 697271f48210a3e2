"""The real `tfds build` command."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

from sloclas_jax.audio.samples import as_float
from sloclas_jax.corpus.datasets import open_dataset
from sloclas_jax.corpus.layouts import open_corpus
from tests import signals
from tests.conftest import ROOT, read_metrics, refusal

WITHOUT_TENSORFLOW = (
    "import sys; from sloclas_jax.cli.main import main; main();"
    "assert not {'tensorflow', 'apache_beam'} & set(sys.modules)"
)


def tfds_build(*arguments, cwd=ROOT):
    command = [Path(sys.executable).with_name("tfds"), "build", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def test_the_zip_builds_losslessly_and_trains_by_default_without_tensorflow(tmp_path):
    signals.write_sloclas(tmp_path / "tree")
    shutil.make_archive(tmp_path / "manual" / "SoClas_database", "zip", tmp_path / "tree")
    data_dir = f"--data_dir={tmp_path / 'data'}"
    built = tfds_build("tfds_builders/sloclas", f"--manual_dir={tmp_path / 'manual'}", data_dir)
    assert built.returncode == 0, built.stderr
    assert list((tmp_path / "data").glob("sloclas/*/*clips.array_record*"))

    dataset, tree = open_dataset("sloclas", tmp_path / "data"), open_corpus(tmp_path / "tree")
    assert (dataset.clips, dataset.noise) == (tree.clips, tree.noise)
    for clip in tree.clips + tree.noise:
        np.testing.assert_array_equal(
            dataset.read(clip.path)[0], tree.read(clip.path)[0], strict=True
        )

    shutil.rmtree(tmp_path / "manual")
    train = [sys.executable, "-c", WITHOUT_TENSORFLOW, "train", data_dir, "--epochs=1"]
    printed = subprocess.check_output(train, cwd=tmp_path, text=True)
    assert printed.startswith("Training on the dataset sloclas")
    assert read_metrics(tmp_path / "runs/default")["split"] == "paper"


def test_changed_input_is_never_served_stale(tmp_path):
    folder = signals.write_corpus(tmp_path / "mine", sources=2)
    flags = f"--manual_dir={folder}", f"--data_dir={tmp_path}"
    builder = ROOT / "tfds_builders/sloclas_folder"
    assert tfds_build(*flags, cwd=builder).returncode == 0

    labels = folder / "labels.csv"
    labels.write_text(labels.read_text().replace(",low,", ",rumble,"))
    soundfile.write(folder / "low0_0.wav", signals.plane_wave(0, rate=16000), 16000, "PCM_24")
    train = ["train", "--dataset=sloclas_folder", flags[1], "--workdir", tmp_path / "run"]
    assert "has changed" in refusal(*train)

    assert tfds_build(*flags, cwd=builder).returncode == 0
    dataset = open_dataset("sloclas_folder", tmp_path)
    assert dataset.classes == ("high", "rumble")
    for path in ("low0_0.wav", "high1_90.wav"):
        expected, _ = soundfile.read(folder / path)
        np.testing.assert_array_equal(as_float(dataset.read(path).samples), expected)


def test_a_missing_download_is_one_line(tmp_path):
    built = tfds_build("tfds_builders/sloclas", f"--data_dir={tmp_path}")
    assert built.returncode == 1
    assert "Traceback" not in built.stderr
    assert "SoClas_database.zip" in built.stderr.splitlines()[-1]
