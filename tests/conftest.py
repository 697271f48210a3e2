import csv
import json
import signal
from pathlib import Path

import pytest

from sloclas_jax.cli.main import main
from tests import signals

ROOT = Path(__file__).parent.parent
# A shell has a background job ignore Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
QUICK = ["--epochs=12", "--batch_size=8"]


@pytest.fixture(autouse=True, scope="session")
def _own_home(tmp_path_factory):
    """No test sees the user's datasets or cache."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(home / "datasets"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("NO_GCE_CHECK", "true")
        yield


def sloclas(*arguments):
    main([str(argument) for argument in arguments])


def refusal(*arguments):
    """The one line with which a command stops."""
    with pytest.raises(SystemExit) as stop:
        sloclas(*arguments)
    message = str(stop.value)
    assert message.startswith("error: ")
    assert "\n" not in message
    return message


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the third-party recordings in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return signals.write_corpus(tmp_path_factory.mktemp("corpus") / "bands", sources=10)


@pytest.fixture(scope="session")
def workdir(corpus, tmp_path_factory):
    """A run that has learnt `corpus`."""
    folder = tmp_path_factory.mktemp("run")
    sloclas("train", "--corpus", corpus, "--array=respeaker_v2", "--workdir", folder, *QUICK)
    return folder
