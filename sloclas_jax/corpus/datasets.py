"""Reading a dataset that `tfds build` made, without TensorFlow."""

import os
import threading
from pathlib import Path
from types import ModuleType

from sloclas_jax import files
from sloclas_jax.audio.reading import find_audio
from sloclas_jax.audio.samples import Audio
from sloclas_jax.corpus import sloclas
from sloclas_jax.corpus.clips import Clip, Corpus
from sloclas_jax.corpus.folder import LABELS
from sloclas_jax.corpus.layouts import open_corpus
from sloclas_jax.errors import InputError, require
from sloclas_jax.geometry import array_from_json

VERSION = "1.0.0"
# Every clip's labels, the array, and where the clips came from; beside the records.
MANIFEST = "corpus.json"


def import_tfds() -> ModuleType:
    # Otherwise google-auth, which TFDS imports, probes the network for a cloud host.
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import tensorflow_datasets

    return tensorflow_datasets


def data_directory(data_dir: str | None) -> Path:
    return Path(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()


def is_built(name: str, data_dir: Path) -> bool:
    return (data_dir / name / VERSION / MANIFEST).is_file()


def open_dataset(name: str, data_dir: Path) -> Corpus:
    require(
        is_built(name, data_dir),
        f"{data_dir}: has no dataset {name}; `tfds build` makes those in tfds_builders/",
    )
    folder = data_dir / name / VERSION
    manifest = files.read_json(folder / MANIFEST)
    _refuse_if_stale(folder, manifest["origin"], manifest["stamp"])
    splits = {
        split: [Clip(**clip) for clip in clips] for split, clips in manifest["splits"].items()
    }
    places = {
        clip.path: (split, index)
        for split, clips in splits.items()
        for index, clip in enumerate(clips)
    }
    builder = import_tfds().builder_from_directory(folder)
    records = {split: builder.as_data_source(split=split) for split in splits}
    lock = threading.Lock()

    def read(path: str) -> Audio:
        split, index = places[path]
        try:
            with lock:
                record = records[split][index]
        except (RuntimeError, OSError, ValueError, IndexError) as error:
            raise InputError(f"{folder}: the record of {path} is damaged: {error}") from error
        return Audio(record["audio"], int(record["sample_rate"]))

    return Corpus(
        name=f"the dataset {name}",
        clips=splits["clips"],
        read=read,
        stamp=lambda: manifest["stamp"],
        array=manifest["array"] and array_from_json(manifest["array"], where=folder / MANIFEST),
        noise=splits.get("noise", ()),
        simulated=manifest["simulated"],
        is_sloclas=manifest["is_sloclas"],
    )


def _refuse_if_stale(folder: Path, origin: str | None, stamp: str) -> None:
    """The input may be deleted once it is built, but what is still there must not have changed."""
    if origin is None:
        return
    changed = f"{folder}: {origin} has changed since this dataset was built"
    try:
        current = open_corpus(Path(origin)).stamp()
    except InputError as error:
        require(not _holds_audio(Path(origin)), f"{changed}: {error}")
        return
    require(current == stamp, f"{changed}; run `tfds build` again")


def _holds_audio(location: Path) -> bool:
    if not location.is_dir():
        return location.exists()
    if (location / LABELS).exists():
        return bool(find_audio(location))
    return (location / sloclas.ARCHIVE).exists() or any(
        sloclas.CLIPS_FOLDER in str(path).lower() for path in find_audio(location)
    )
