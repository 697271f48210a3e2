"""What clips show of the channels themselves: their correlations, levels, band and faults."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sloclas_jax.audio import band
from sloclas_jax.audio.samples import as_float
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.ingest import Intake, read_clips
from sloclas_jax.features import tape
from sloclas_jax.features.gcc import gcc_kernel
from sloclas_jax.settings import FeatureSettings

_METERED_CLIPS = 64
# A dead channel has under this share of the others' power, or of their best correlation.
_DEAD_POWER, _DEAD_PEAK = 1e-4, 0.25
# A copy differs from its original by under this share of its power, whatever its gain.
_COPIED = 1e-4


class Inspection(NamedTuple):
    """For each clip: GCC-PHAT as `(segments, pairs, lags)`, and the channels' covariance."""

    gcc: list[np.ndarray]
    covariances: np.ndarray
    top_hz: float

    @property
    def clips_gcc(self) -> np.ndarray:
        return np.array([rows.mean(axis=0) for rows in self.gcc])


def inspect(
    corpus: Corpus,
    intake: Intake,
    settings: FeatureSettings,
    microphones: int,
    *,
    by_segment: bool = False,
) -> Inspection:
    """Unless `by_segment`, a clip's segments are averaged into one."""
    meter, covariances = band.Meter(), list[np.ndarray]()

    def clips() -> Iterator[np.ndarray]:
        for clip, _ in read_clips(corpus, intake):
            if len(covariances) < _METERED_CLIPS:
                meter.add(clip)
            some = as_float(clip[::16]).astype(float)
            some -= some.mean(axis=0)
            covariances.append(np.einsum("ti,tj->ij", some, some) / len(some))
            yield clip

    gcc = [
        rows if by_segment else rows.mean(axis=0, keepdims=True)
        for rows in tape.map_clips(gcc_kernel, clips(), settings, microphones)
    ]
    return Inspection(gcc, np.array(covariances), meter.upper_edge_hz(settings.sample_rate))


class Faults(NamedTuple):
    """Among the microphones, counted from 0. A copy comes with the channel that it repeats."""

    dead: list[int]
    copies: dict[int, int]
    inverted: list[int]


def _by_channels(by_pair: np.ndarray, count: int) -> np.ndarray:
    matrix = np.zeros((count, count))
    matrix[np.triu_indices(count, 1)] = by_pair
    return matrix + matrix.T


def find_faults(inspection: Inspection) -> Faults:
    gcc, covariance = inspection.clips_gcc, inspection.covariances.mean(axis=0)
    count, power = len(covariance), np.diag(covariance)
    likeness = covariance**2 / (np.outer(power, power) + 1e-60)
    pairs = reversed(list(itertools.combinations(range(count), 2)))
    copies = {later: first for first, later in pairs if likeness[first, later] > 1 - _COPIED}
    peaks = _by_channels(np.abs(gcc).max(axis=-1).mean(axis=0), count) * (likeness <= 1 - _COPIED)
    best = peaks.max(axis=1)
    dead = (power <= _DEAD_POWER * np.median(power)) | (best < _DEAD_PEAK * np.median(best))
    # A pair's correlation peaks downwards if just one of the two is inverted.
    leaning = _by_channels((gcc.max(axis=-1) + gcc.min(axis=-1)).mean(axis=0), count)
    polarity = np.linalg.eigh(leaning * np.outer(~dead, ~dead))[1][:, -1]
    signs = np.sign(polarity) * ~dead
    inverted = signs * np.sign(signs.sum() or signs[~dead][:1].sum()) < 0
    return Faults(np.flatnonzero(dead).tolist(), copies, np.flatnonzero(inverted).tolist())
