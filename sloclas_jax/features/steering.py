"""The steered response of any array: how much of each band's sound comes from each azimuth."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.errors import require
from sloclas_jax.features.bands import Bands, Grid, make_grid, upsampling
from sloclas_jax.features.framing import EXACT, Spectra
from sloclas_jax.features.gcc import cross_spectra
from sloclas_jax.geometry import AZIMUTH_BINS, MicArray
from sloclas_jax.settings import FeatureSettings

MAX_MICROPHONES = 24
_ELEVATIONS_DEG = (0.0, 22.0, 38.0)


@dataclasses.dataclass(frozen=True)
class Steering:
    """The bands that suit an array, and the templates that their coherence is matched with."""

    array: MicArray
    settings: FeatureSettings
    grid: Grid

    def __post_init__(self) -> None:
        require(
            len(self.array) <= MAX_MICROPHONES,
            f"steering takes at most {MAX_MICROPHONES} microphones; pick some with --channels",
        )
        require(self.array.extents_m()[0][0] > 1e-3, "a vertical line array cannot tell azimuth")

    @classmethod
    def on_segments(cls, array: MicArray, settings: FeatureSettings) -> "Steering":
        """For `measure`, which takes the spectra of whole segments."""
        rate = settings.sample_rate
        return cls(array, settings, make_grid(rate, settings.fft_size, array.max_delay(1)))

    @property
    def centres_hz(self) -> np.ndarray:
        return self.grid.centres_hz

    @property
    def band_hz(self) -> float:
        return self.grid.band_hz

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
        elevations = np.array(_ELEVATIONS_DEG)
        if np.ptp(np.array(self.array.positions_m)[:, 2]) > 1e-3:
            elevations = np.union1d(elevations, -elevations)
        if self.array.line_deg is not None:
            elevations = np.zeros(1)
        count = 8 * math.ceil((2 * np.pi * self.array.max_delay(1) * self.centres_hz[-1] + 8) / 4)
        ring_deg, pairs = np.arange(count) * 360 / count, len(self.diffuse)
        phases = [self.array.phases(self.centres_hz, ring_deg, up) for up in elevations]
        phase = np.transpose(phases, (2, 3, 0, 1))
        real, diffuse = np.cos(phase), self.diffuse.astype(np.float32)[..., None, None]
        # Where diffuse sound is hardly coherent, there is nothing to take out.
        shared = (real * diffuse).sum(axis=0) / ((diffuse**2).sum(axis=0) + 0.002 * pairs)
        waves = np.concatenate([real - shared * diffuse, np.sin(phase)])
        # Two microphones hear a broadside wave much as diffuse sound; do not magnify the rest.
        return waves / np.sqrt(((waves**2).sum(axis=0) + 1e-3 * pairs) * pairs)

    def measure(self, spectra: Spectra) -> Bands:
        """From `(channels, segments, bins)`."""
        used = Spectra(*(part[..., self.grid.bins] for part in spectra))
        # Squared before it is sliced, the power fuses into one loop.
        power = spectra.power[..., self.grid.bins]
        sums = [self.grid.total(part) for part in (power, *cross_spectra(used))]
        # With the barrier, XLA takes the mean power from these sums, not from the spectra again.
        return Bands.from_sums(*jax.lax.optimization_barrier(sums))

    def respond_coarsely(self, weighted: jax.Array, bands: slice = slice(None)) -> jax.Array:
        """`(segments, elevations, azimuths)` on the templates' ring, from weighted coherence."""
        templates, rows = self.templates[:, bands], weighted[..., bands].reshape(len(weighted), -1)
        coarse = jnp.dot(rows, templates.reshape(rows.shape[1], -1), precision=EXACT)
        return coarse.reshape(-1, *templates.shape[2:])

    def respond(self, coherence: jax.Array, weights: jax.Array) -> jax.Array:
        """`(segments, 360)`: the weighted sum over bands, at each azimuth's best elevation."""
        coarse = self.respond_coarsely(coherence * weights[:, None])
        upsample = upsampling(coarse.shape[-1], AZIMUTH_BINS)
        fine = (jnp.dot(ring, upsample, precision=EXACT) for ring in coarse.swapaxes(0, 1))
        return functools.reduce(jnp.maximum, fine)
