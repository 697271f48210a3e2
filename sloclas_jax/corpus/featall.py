"""The authors' published features, `featall.mat` (MATLAB v7.3, which is HDF5)."""

import functools
from pathlib import Path

import h5py
import numpy as np

from sloclas_jax.audio.samples import Audio
from sloclas_jax.corpus.clips import Clip, Corpus, digest_of, file_states
from sloclas_jax.corpus.sloclas import class_name
from sloclas_jax.errors import InputError, require

WIDTH = 618
MICROPHONES = 4
# Clips are the fastest axis on disk, so they are read many at a time.
_SLAB_CLIPS = 2048


def open_featall(path: Path) -> Corpus:
    try:
        store = h5py.File(path, "r")
        features = store["feat"]
        classes, azimuths = (np.ravel(store[name]).astype(float) for name in ("class", "doa"))
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: not a MATLAB v7.3 file with feat, class and doa: {error}"
        ) from error
    # HDF5 lists MATLAB's axes in reverse.
    require(
        features.ndim == 3 and features.shape[::2] == (WIDTH, len(classes)),
        f"{path}: feat is {features.shape[::-1]}, not ({len(classes)}, segments, {WIDTH})",
    )
    require(len(azimuths) == len(classes), f"{path}: doa and class differ in length")
    require(np.isfinite(azimuths).all(), f"{path}: doa holds a value that is not a number")
    require(((classes >= 1) & (classes % 1 == 0)).all(), f"{path}: class must count from 1")

    @functools.lru_cache(maxsize=2)
    def slab(number: int) -> np.ndarray:
        return features.astype(np.float32)[..., number * _SLAB_CLIPS : (number + 1) * _SLAB_CLIPS]

    def read(clip: str) -> Audio:
        number, index = divmod(int(clip) - 1, _SLAB_CLIPS)
        rows = np.ascontiguousarray(slab(number)[..., index].T)
        used = np.flatnonzero(rows.any(axis=1))
        require(len(used), f"{path}: the features of clip {clip} are all zero")
        require(np.isfinite(rows).all(), f"{path}: the features of clip {clip} hold NaN")
        return Audio(rows[: used[-1] + 1], 0)

    clips = [
        Clip(str(number), float(azimuth) % 360, class_name(int(label)))
        for number, (azimuth, label) in enumerate(zip(azimuths, classes, strict=True), start=1)
    ]
    return Corpus(
        str(path), clips, read, stamp=lambda: digest_of(file_states([path])), holds_features=True
    )
