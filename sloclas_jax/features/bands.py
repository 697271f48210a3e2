"""Narrow bands of equal width, within which the phase across an array hardly turns."""

import math
from typing import NamedTuple

import jax
import numpy as np

_LOWEST_HZ, _HIGHEST_HZ, _WIDEST_HZ = 90.0, 16_000.0, 190.0
# Across the array, the phase may turn this much within a band, and this much at the top band.
_BAND_TURN_RAD, _TOP_TURN_RAD = 0.8, 160.0
# A band spans at least 23 Hz, so that it holds more than one independent look.
_NARROWEST_HZ = 23.0
SILENCE = 1e-30


class Bands(NamedTuple):
    """For each segment: each band's power, `(2 * pairs, bands)` of coherence, and each channel's
    power."""

    power: jax.Array
    coherence: jax.Array
    levels: jax.Array

    @classmethod
    def from_sums(cls, power: jax.Array, real: jax.Array, imag: jax.Array) -> "Bands":
        """From each channel's power and each pair's cross-spectrum: `(..., segments, bands)`."""
        first, second = np.triu_indices(len(power), 1)
        scale = jax.lax.rsqrt(power + SILENCE)
        scale = scale[first] * scale[second]
        coherence = jax.numpy.concatenate([real * scale, imag * scale])
        return cls(power.mean(axis=0), coherence.swapaxes(0, 1), power.sum(axis=-1).T)


class Grid(NamedTuple):
    """`bands` runs of `width` FFT bins, from bin `first`."""

    first: int
    width: int
    bands: int
    bin_hz: float

    @property
    def bins(self) -> slice:
        return slice(self.first, self.first + self.bands * self.width)

    @property
    def band_hz(self) -> float:
        return self.width * self.bin_hz

    @property
    def centres_hz(self) -> np.ndarray:
        return (
            self.first + (self.width - 1) / 2 + np.arange(self.bands) * self.width
        ) * self.bin_hz

    def total(self, values: jax.Array) -> jax.Array:
        """Each band's sum, from values for the grid's `bins`."""
        return values.reshape(*values.shape[:-1], self.bands, self.width).sum(axis=-1)


def top_hz(sample_rate: int) -> float:
    """Below where resamplers and codecs begin to differ."""
    return min(_HIGHEST_HZ, 0.97 * sample_rate / 2)


def make_grid(
    sample_rate: int, fft_size: int, delay_s: float, band_hz: tuple[float, ...] | None = None
) -> Grid:
    """The grid for an array whose longest delay is `delay_s`."""
    bin_hz, turn_rad_per_hz = sample_rate / fft_size, 2 * np.pi * delay_s
    low_hz, high_hz = band_hz or (0, math.inf)
    width_hz = min(_WIDEST_HZ, _BAND_TURN_RAD / turn_rad_per_hz)
    width = max(math.ceil(_NARROWEST_HZ / bin_hz), int(width_hz / bin_hz))
    first = math.ceil(max(_LOWEST_HZ, low_hz) / bin_hz)
    last = int(min(top_hz(sample_rate), _TOP_TURN_RAD / turn_rad_per_hz, high_hz) / bin_hz)
    return Grid(first, width, (last - first) // width, bin_hz)


def upsampling(count: int, to: int) -> np.ndarray:
    """`(count, to)`: Fourier interpolation round a circle."""
    harmonics = np.fft.rfft(np.eye(count))[:, :-1]
    return (np.fft.irfft(harmonics, to) * to / count).astype(np.float32)
