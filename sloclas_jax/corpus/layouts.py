"""Opening whatever `--corpus` names."""

from pathlib import Path

from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.folder import LABELS, open_folder
from sloclas_jax.corpus.sloclas import ARCHIVE, open_sloclas
from sloclas_jax.errors import InputError, require


def open_corpus(location: Path) -> Corpus:
    require(location.exists(), f"{location}: no such corpus")
    suffix = location.suffix.lower() if location.is_file() else None
    if suffix == ".mat":
        from sloclas_jax.corpus.featall import open_featall  # Only this layout needs h5py.

        return open_featall(location)
    if suffix == ".csv":
        return open_folder(location)
    if (location / LABELS).is_file():
        return open_folder(location / LABELS)
    if suffix in (None, ".zip") and (corpus := open_sloclas(location)):
        return corpus
    raise InputError(
        f"{location}: not a corpus; expected a folder with {LABELS}, the SLoClas tree"
        f" (Segmented_Sound) or {ARCHIVE}, or featall.mat"
    )
