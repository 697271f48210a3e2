"""The steered response of any array: how much of each band's sound comes from each azimuth."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.errors import require
from sloclas_jax.features.framing import EXACT, Spectra
from sloclas_jax.features.gcc import cross_spectra
from sloclas_jax.geometry import AZIMUTH_BINS, SPEED_OF_SOUND_M_S, MicArray, unit_vectors
from sloclas_jax.settings import FeatureSettings

MAX_MICROPHONES = 24
_LOWEST_HZ, _HIGHEST_HZ, _WIDEST_BAND_HZ = 90.0, 16_000.0, 190.0
# Across the array, the phase may turn this much within a band, and this much at the top band.
_BAND_TURN_RAD, _TOP_TURN_RAD = 0.8, 160.0
_ELEVATIONS_DEG = (0.0, 22.0, 38.0)
SILENCE = 1e-30


class Bands(NamedTuple):
    """`(segments, bands)` of power, and `(segments, 2 * pairs, bands)` of coherence."""

    power: jax.Array
    coherence: jax.Array


@dataclasses.dataclass(frozen=True)
class Steering:
    """The bands that suit an array, and the templates that their coherence is matched with."""

    array: MicArray
    settings: FeatureSettings

    def __post_init__(self) -> None:
        require(
            len(self.array) <= MAX_MICROPHONES,
            f"steering takes at most {MAX_MICROPHONES} microphones; pick some with --channels",
        )
        require(self.array.extents_m()[0][0] > 1e-3, "a vertical line array cannot tell azimuth")

    @property
    def _turn_rad_per_hz(self) -> float:
        return 2 * np.pi * self.array.distances_m.max() / SPEED_OF_SOUND_M_S

    @functools.cached_property
    def bins(self) -> np.ndarray:
        """`(bands, width)`: the FFT bins of each band."""
        bin_hz = self.settings.sample_rate / self.settings.fft_size
        width_hz = min(_WIDEST_BAND_HZ, _BAND_TURN_RAD / self._turn_rad_per_hz)
        width = max(4, int(width_hz / bin_hz))
        nyquist_hz = self.settings.sample_rate / 2
        top_hz = min(_HIGHEST_HZ, _TOP_TURN_RAD / self._turn_rad_per_hz, 0.97 * nyquist_hz)
        first = math.ceil(_LOWEST_HZ / bin_hz)
        count = (int(top_hz / bin_hz) - first) // width
        return first + np.arange(count * width).reshape(count, width)

    @property
    def centres_hz(self) -> np.ndarray:
        return self.bins.mean(axis=1) * self.settings.sample_rate / self.settings.fft_size

    @property
    def band_hz(self) -> float:
        return self.bins.shape[1] * self.settings.sample_rate / self.settings.fft_size

    @functools.cached_property
    def scatter(self) -> np.ndarray:
        """How freely each band's coherence varies in diffuse noise: hardly, where it is near 1."""
        return np.sqrt(1.05 - (self.diffuse**2).mean(axis=0)).astype(np.float32)

    def deviation(self, weights: Any) -> Any:
        """The standard deviation of `respond` in diffuse noise, for NumPy or JAX."""
        # Under a Hann window, one independent look takes 1.94 bins of the unpadded segment.
        looks = self.band_hz * self.settings.length / self.settings.sample_rate / 1.94
        variance = ((weights * self.scatter) ** 2).sum(axis=-1) / (2 * looks * len(self.diffuse))
        return variance**0.5

    @functools.cached_property
    def diffuse(self) -> np.ndarray:
        """`(pairs, bands)`: the coherence of diffuse sound."""
        first, second = np.triu_indices(len(self.array), 1)
        return self.array.diffuse_coherence(self.centres_hz)[:, first, second].T

    @functools.cached_property
    def templates(self) -> np.ndarray:
        """`(2 * pairs, bands, elevations, azimuths)`: a plane wave's coherence, less the part that
        diffuse sound shares with it, scaled so that a perfect match scores at most 1.

        The response varies round the circle no faster than the top band's phase does across the
        array, so a coarse ring of azimuths holds all of it.
        """
        positions = np.array(self.array.positions_m)
        first, second = np.triu_indices(len(positions), 1)
        elevations = np.array(_ELEVATIONS_DEG)
        if np.ptp(positions[:, 2]) > 1e-3:
            elevations = np.union1d(elevations, -elevations)
        if self.array.line_deg is not None:
            elevations = np.zeros(1)
        count = 8 * math.ceil((self._turn_rad_per_hz * self.centres_hz[-1] + 8) / 4)
        towards = unit_vectors(np.arange(count) * 360 / count, elevations[:, None])
        lead_s = np.moveaxis(towards @ (positions[first] - positions[second]).T, -1, 0)
        turn = 2 * np.pi / SPEED_OF_SOUND_M_S * self.centres_hz[:, None, None]
        phase = (turn * lead_s[:, None]).astype(np.float32)
        real, diffuse = np.cos(phase), self.diffuse.astype(np.float32)[..., None, None]
        # Where diffuse sound is hardly coherent, there is nothing to take out.
        shared = (real * diffuse).sum(axis=0) / ((diffuse**2).sum(axis=0) + 0.002 * len(first))
        waves = np.concatenate([real - shared * diffuse, np.sin(phase)])
        # Two microphones hear a broadside wave much as diffuse sound; do not magnify the rest.
        return waves / np.sqrt(((waves**2).sum(axis=0) + 1e-3 * len(first)) * len(first))

    def measure(self, spectra: Spectra) -> Bands:
        """From `(channels, segments, bins)`."""
        count, width = self.bins.shape
        used = Spectra(*(part[..., self.bins[0, 0] : self.bins[-1, -1] + 1] for part in spectra))
        # With the barrier, XLA takes the mean power from these sums, not from the spectra again.
        power, real, imag = jax.lax.optimization_barrier(
            [
                part.reshape(*part.shape[:2], count, width).sum(axis=-1)
                for part in (used.power, *cross_spectra(used))
            ]
        )
        first, second = np.triu_indices(len(power), 1)
        scale = jax.lax.rsqrt(power + SILENCE)
        scale = scale[first] * scale[second]
        coherence = jnp.concatenate([real * scale, imag * scale])
        return Bands(power.mean(axis=0), coherence.swapaxes(0, 1))

    def respond_coarsely(self, weighted: jax.Array, bands: slice = slice(None)) -> jax.Array:
        """`(segments, elevations, azimuths)` on the templates' ring, from weighted coherence."""
        templates, rows = self.templates[:, bands], weighted[..., bands].reshape(len(weighted), -1)
        coarse = jnp.dot(rows, templates.reshape(rows.shape[1], -1), precision=EXACT)
        return coarse.reshape(-1, *templates.shape[2:])

    def respond(self, coherence: jax.Array, weights: jax.Array) -> jax.Array:
        """`(segments, 360)`: the weighted sum over bands, at each azimuth's best elevation."""
        coarse = self.respond_coarsely(coherence * weights[:, None])
        count = coarse.shape[-1]
        upsample = np.fft.irfft(np.fft.rfft(np.eye(count))[:, :-1], AZIMUTH_BINS)
        upsample = (upsample * AZIMUTH_BINS / count).astype(np.float32)
        fine = (jnp.dot(ring, upsample, precision=EXACT) for ring in coarse.swapaxes(0, 1))
        return functools.reduce(jnp.maximum, fine)
