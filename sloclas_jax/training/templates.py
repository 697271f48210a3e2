"""What a sound from each azimuth looks like to the array, measured from the training clips.

A plane wave on the fitted geometry is the first guess. What the clips add to that, such as a solid
body's shadow, changes slowly with azimuth, and so can be smoothed and interpolated. How much to
smooth is chosen by predicting each azimuth from the others, unless the clips are so dense that no
direction lies far from some. Then the room's own echoes are worth learning too.
"""

import math
from typing import NamedTuple

import numpy as np

from sloclas_jax.features.looks import grid_of
from sloclas_jax.geometry import AZIMUTH_BINS, MicArray, angular_error_deg
from sloclas_jax.models.bearing import ring_size
from sloclas_jax.settings import FeatureSettings

# Infinite means that the plane wave is left as it is.
_WIDTHS_DEG = (math.inf, 48.0, 24.0, 12.0, 6.0, 3.0)
# A narrower width may only be learning the room, unless it predicts this much better.
_CLEAR_GAIN = 0.001
# Dense clips have azimuths at most this far apart, and this many clips a degree. A narrower width
# than theirs would fit their room better still, and other rooms worse.
_DENSE_STEP_DEG, _DENSE_CLIPS, _DENSE_WIDTH_DEG = 6.0, 4.0, 5.0
_WIDEST_BLEND_DEG = 8.0
# The plane wave counts for as much as this share of one azimuth's clips.
_GUESS_WEIGHT = 0.02
_OUT_OF_BOUNDS = -1e4


class _Cells(NamedTuple):
    """Means at each whole degree that has clips: `(cells, bands, pairs or channels)`."""

    azimuth_deg: np.ndarray
    cross: np.ndarray
    levels: np.ndarray


def _plane_waves(
    array: MicArray | None, azimuth_deg: np.ndarray, centres_hz: np.ndarray
) -> np.ndarray:
    """`(azimuths, bands, pairs)`."""
    if array is None:
        return np.ones((len(azimuth_deg), 1, 1), np.complex64)
    return np.exp(1j * array.phases(centres_hz, azimuth_deg)).swapaxes(1, 2)


def _smooth(
    cells: _Cells, at_deg: np.ndarray, width_deg: float, guess: float, *, apart: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Unit phasors and levels at some azimuths. With `apart`, a cell does not see itself."""
    distance_deg = angular_error_deg(at_deg[:, None], cells.azimuth_deg)
    weights = np.exp(-0.5 * (distance_deg / width_deg) ** 2) * (width_deg < math.inf)
    weights = (weights * (distance_deg > 1.5 if apart else 1)).astype(np.float32)
    cross = np.tensordot(weights, cells.cross, 1) + guess * _GUESS_WEIGHT
    levels = (
        np.tensordot(weights, cells.levels, 1)
        / (weights.sum(axis=1) + _GUESS_WEIGHT)[:, None, None]
    )
    return cross / (np.abs(cross) + 1e-6), levels


def _gather(
    shapes: np.ndarray, azimuth_deg: np.ndarray, array: MicArray | None, centres_hz: np.ndarray
) -> _Cells:
    channels = math.isqrt(shapes.shape[1])
    shapes = shapes.swapaxes(1, 2)
    real, imag = np.split(shapes[..., channels:], 2, axis=-1)
    cross = (real + 1j * imag) * _plane_waves(array, azimuth_deg, centres_hz).conj()
    degrees, members = np.unique(np.rint(azimuth_deg) % 360, return_inverse=True)
    shares = (members == np.arange(len(degrees))[:, None]) / np.bincount(members)[:, None]
    means = (
        np.tensordot(shares.astype(np.float32), part, 1) for part in (cross, shapes[..., :channels])
    )
    return _Cells(degrees, *means)


def _usual_step_deg(ring_deg: np.ndarray) -> float:
    return float(np.median(np.diff(ring_deg, append=ring_deg[0] + 360)))


def fit_templates(
    shapes: np.ndarray, azimuth_deg: np.ndarray, array: MicArray | None, settings: FeatureSettings
) -> dict[str, np.ndarray]:
    """The direction branch's constants, from each clip's `(entries, bands)` shape."""
    centres_hz, guess = grid_of(settings).centres_hz, float(array is not None)
    cells = _gather(shapes, azimuth_deg, array, centres_hz)

    def fit(width_deg: float) -> float:
        cross, _ = _smooth(cells, cells.azimuth_deg, width_deg, guess, apart=True)
        return float(np.vdot(cross, cells.cross).real / (np.abs(cells.cross).sum() + 1e-9))

    step_deg = _usual_step_deg(cells.azimuth_deg)
    arc_deg = step_deg * len(cells.azimuth_deg)
    if not array:  # With no geometry to go by, half a step blends neighbours almost linearly.
        width_deg = min(max(step_deg / 2, _WIDTHS_DEG[-1]), _WIDEST_BLEND_DEG)
    elif step_deg <= _DENSE_STEP_DEG and len(shapes) >= _DENSE_CLIPS * arc_deg:
        width_deg = _DENSE_WIDTH_DEG
    else:
        fits = {width: fit(width) for width in _WIDTHS_DEG}
        width_deg = next(
            w for w, value in fits.items() if value >= max(fits.values()) - _CLEAR_GAIN
        )
    ring_deg = np.linspace(0, 360, ring_size(settings), endpoint=False)
    cross, levels = _smooth(cells, ring_deg, width_deg, guess)
    # Unequal levels leave less to correlate, since the powers are relative to their mean.
    first, second = np.triu_indices(levels.shape[-1], 1)
    cross = cross * _plane_waves(array, ring_deg, centres_hz)
    cross *= np.sqrt(((1 + levels[..., first]) * (1 + levels[..., second])).clip(0))
    waves = np.concatenate([levels / 2, cross.real, cross.imag], axis=-1)

    # Take out what diffuse sound shares with each wave.
    diffuse = np.zeros(waves.shape[1:])
    if array:
        diffuse[:, len(array) :][:, : len(first)] = array.diffuse_coherence(centres_hz)[
            :, first, second
        ]
    shared = (waves * diffuse).sum(axis=-1) / ((diffuse**2).sum(axis=-1) + 0.002 * len(first))
    waves = waves - shared[..., None] * diffuse
    waves /= np.sqrt(((waves**2).sum(axis=-1, keepdims=True) + 1e-3 * len(first)) * len(first))
    return {
        "templates": waves.transpose(1, 2, 0).astype(np.float32),
        "prior": _prior(cells.azimuth_deg, array),
    }


def _prior(trained_deg: np.ndarray, array: MicArray | None) -> np.ndarray:
    """Rules out the azimuths far from any clip, unless the geometry can tell them apart."""
    if array and array.line_deg is None:
        return np.zeros(AZIMUTH_BINS, np.float32)
    distance_deg = angular_error_deg(np.arange(AZIMUTH_BINS)[:, None], trained_deg).min(axis=1)
    reach_deg = min(_usual_step_deg(trained_deg), 45) / 2
    return -((distance_deg - reach_deg).clip(0) ** 2).clip(max=-_OUT_OF_BOUNDS).astype(np.float32)
