"""The binaural report's network: convolutions over 5 ms of raw audio from two ears."""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.geometry import AZIMUTH_BINS, peak_deg, turn_deg, unit_vectors
from sloclas_jax.models.base import Embedding, Model, Outputs
from sloclas_jax.models.layers import Dense
from sloclas_jax.settings import FeatureSettings

RATE_HZ, WINDOW = 96_000, 480
_CHANNELS, _STRIDE, _HIDDEN = (96, 128, 256, 512), 4, 500
# Of the 16 windows in a hop, the network hears this many, the loudest.
_LOUDEST = 2
_HE = nn.initializers.he_normal()


class Windows(NamedTuple):
    """`(segments, windows, 480, 2)` samples, and how much each window counts."""

    samples: jax.Array
    weights: jax.Array


def windows_kernel(chunk: jax.Array, settings: FeatureSettings) -> Windows:
    segments = settings.segments_within(chunk.shape[1])
    hops = chunk[:, settings.lead :][:, : segments * settings.hop]
    windows = hops.T.reshape(segments, -1, WINDOW, 2)
    weights, loudest = jax.lax.top_k(windows.std(axis=(2, 3)), _LOUDEST)
    return Windows(jnp.take_along_axis(windows, loudest[..., None, None], axis=1), weights)


def normalise(windows: jax.Array) -> jax.Array:
    """Both ears share one mean and one peak, so their level difference survives."""
    centred = windows - windows.mean(axis=(-2, -1), keepdims=True)
    return centred / (jnp.abs(centred).max(axis=(-2, -1), keepdims=True) + 1e-30)


class Convolution(nn.Module):
    """Kernel 8, stride 4 and padding 1, as a dense layer on neighbouring runs of 4 samples."""

    channels: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        count = (x.shape[1] + 2) // _STRIDE
        runs = jnp.pad(x, ((0, 0), (1, 1), (0, 0)))[:, : count * _STRIDE].reshape(len(x), count, -1)
        patches = jnp.concatenate([runs[:, :-1], runs[:, 1:]], axis=-1)
        rows = Dense(self.channels, kernel_init=_HE)(patches.reshape(-1, patches.shape[-1]))
        return rows.reshape(len(x), count - 1, -1)


def spread(output: str) -> tuple[np.ndarray, np.ndarray]:
    """A matrix and an offset that turn the network's outputs into a logit for each degree.

    The cross-entropy over the degrees is then that over the sides or bins. For a regressed vector
    it is the von Mises loss. The offset only puts a bin's peak at its centre.
    """
    degrees = np.arange(AZIMUTH_BINS)
    if output == "regression":
        return 10 * unit_vectors(degrees)[:, :2].T, np.zeros(AZIMUTH_BINS)
    centres_deg = (
        np.array([90, 270]) if output == "side" else np.linspace(0, 360, int(output), False)
    )
    distance_deg = np.abs(turn_deg(degrees, centres_deg[:, None]))
    nearest = np.isclose(distance_deg, distance_deg.min(axis=0))
    return nearest / nearest.sum(axis=0), -1e-3 * distance_deg.min(axis=0)


class BinauralCNN(Model):
    """`output` is side, regression, or a number of bins. A clip's is the mean of its windows'."""

    features: FeatureSettings
    output: str = "side"

    keeps_audio: ClassVar[bool] = True
    kernel = staticmethod(windows_kernel)

    @staticmethod
    def azimuth_deg(direction: np.ndarray) -> np.ndarray:
        return peak_deg(direction.astype(float))

    def setup(self) -> None:
        self.convolutions = [Convolution(channels) for channels in _CHANNELS]
        self.hidden = Dense(_HIDDEN, kernel_init=_HE)
        self.out = Dense(len(spread(self.output)[0]))

    def embed(self, features: Any, real: jax.Array | None = None) -> Embedding:
        x = normalise(features.samples.reshape(-1, WINDOW, 2))
        for convolution in self.convolutions:
            x = nn.relu(convolution(x))
        outputs = self.out(nn.relu(self.hidden(x[:, 0]))).reshape(*features.weights.shape, -1)
        weights = features.weights[..., None]
        return Embedding(outputs[:, 0, :0], ((weights * outputs).sum(axis=1), weights.sum(axis=1)))

    def heads(self, pooled: Embedding, real: jax.Array | None = None) -> Outputs:
        (outputs, weight), (matrix, offset) = pooled.sums, spread(self.output)
        direction = outputs / jnp.where(weight > 0, weight, 1) @ matrix + offset
        return Outputs(direction, direction[:, :0], direction[:, :0])
