"""The array that the training clips imply, in their labels' frame.

SLoClas does not say where its zero is, and a solid body makes an array act larger than it is. So
scoring steers by the delays that were heard, not by those on the drawing.
"""

import math

import numpy as np

from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.features.gcc import peak_lags
from sloclas_jax.geometry import SPEED_OF_SOUND_M_S, MicArray, unit_vectors
from sloclas_jax.settings import FeatureSettings

_GRID_DEG, _ENOUGH_CLIPS = 5, 1500
# An array that nobody described is sought out to about 1 m.
_SOUGHT_DELAY_S = 3e-3
# The azimuths must spread over the circle, and the delays follow a plane wave's this closely.
_MIN_SPREAD, _MAX_MISFIT = 0.25, 0.15


def some_clips(corpus: Corpus) -> Corpus:
    """Enough to fit on, in random order."""
    return corpus.subset(np.random.default_rng(0).permutation(len(corpus.clips))[:_ENOUGH_CLIPS])


def reach(array: MicArray | None, sample_rate: int) -> int:
    """The lags that an array needs. A peak at the longest delay needs its far slope too."""
    return math.ceil(array.max_delay(sample_rate)) + 2 if array else 0


def sought_features(
    array: MicArray | None, sample_rate: int, band_hz: tuple[float, ...] | None = None
) -> FeatureSettings:
    """With room for an array that acts twice as large as it is drawn."""
    lags = 2 * reach(array, sample_rate) or round(_SOUGHT_DELAY_S * sample_rate)
    return FeatureSettings(sample_rate, max(lags, FeatureSettings.max_lag), band_hz)


def fit_array(
    clips_gcc: np.ndarray, azimuth_deg: np.ndarray, sample_rate: int, *, least_azimuths: int = 3
) -> MicArray | None:
    """From each clip's `(pairs, lags)`. None if the clips cannot decide, or no array fits them.

    Two azimuths fit any delays, so it takes a third to check the fit.
    """
    microphones = math.isqrt(2 * clips_gcc.shape[1]) + 1
    first, second = np.triu_indices(microphones, 1)
    cells, members = np.unique(np.rint(azimuth_deg / _GRID_DEG), return_inverse=True)
    gcc, towards = np.zeros((len(cells), *clips_gcc.shape[1:])), np.zeros((len(cells), 2))
    np.add.at(gcc, members, clips_gcc)
    np.add.at(towards, members, unit_vectors(azimuth_deg)[:, :2])
    counts = np.bincount(members)
    gcc, towards = gcc / counts[:, None, None], towards / counts[:, None]
    spread = np.linalg.svd(towards, compute_uv=False)
    if len(cells) < least_azimuths or spread[1] < _MIN_SPREAD * spread[0]:
        return None

    # Noise from a fixed place is the same at every azimuth, so try without that part too.
    # With few azimuths, their mean is the sources' own, and taking it out would bias the fit.
    versions = [gcc, gcc - gcc.mean(axis=0)][: 1 + (len(cells) > 3)]
    fits = [_fit_baselines(towards, peak_lags(version)) for version in versions]
    misfit, baselines = min(fits, key=lambda fit: fit[0])
    if not misfit <= _MAX_MISFIT:
        return None
    offsets = np.zeros((microphones, microphones, 3))
    offsets[first, second, :2] = baselines * SPEED_OF_SOUND_M_S / sample_rate
    positions = (offsets - offsets.swapaxes(0, 1)).mean(axis=0)
    # Seen from above, one microphone may lie on another. A hair of height keeps them apart.
    stacked = np.tril(np.linalg.norm(positions[:, None] - positions, axis=-1) < 1e-3, -1)
    positions[:, 2] = 2e-4 * stacked.sum(axis=1)
    return MicArray(tuple(map(tuple, positions.round(5).tolist())))


def _fit_baselines(towards: np.ndarray, lags: np.ndarray) -> tuple[float, np.ndarray]:
    """Each pair's lag is its baseline along the direction. Reweighting discounts stray peaks."""
    weights = np.ones_like(lags)
    for _ in range(20):
        normal = np.einsum("ap,ai,aj->pij", weights, towards, towards)
        moments = np.einsum("ap,ai->pi", weights * lags, towards)
        baselines = np.linalg.solve(normal, moments[..., None])[..., 0]
        residuals = np.abs(lags - towards @ baselines.T)
        weights = 1 / np.maximum(residuals, 0.1)
    size = np.sqrt(np.mean((towards @ baselines.T) ** 2))
    return float(np.median(residuals) / (size + 1e-9)) if size > 0.1 else np.inf, baselines
