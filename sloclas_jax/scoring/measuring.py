"""The scorer's first step: each segment's bands, and what a network makes of it.

Only active segments need the network, but which those are is known only later. So the scorer
guesses, block by block. In a busy stretch it consults the network at once, on the same spectra. In
a quiet one it does not, and comes back for what proves active. Detection itself never skips, so
the guess changes the time taken, and not the events.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from sloclas_jax.features.bands import Bands
from sloclas_jax.features.framing import chunk_segments, map_chunks, segment_spectra
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import AZIMUTH_BINS
from sloclas_jax.models.base import Embedding, Model
from sloclas_jax.scoring.method import Method
from sloclas_jax.settings import FeatureSettings
from sloclas_jax.tracking.events import Pool

# With more than this share of a block to come back for, consulting at once is quicker.
_BUSY_SHARE = 0.25


class Measured(NamedTuple):
    """A row a segment. `direction` is the network's logits of azimuth, if they were asked for."""

    bands: Bands
    embedding: Embedding
    direction: Any


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _measure(
    steering: Steering, model: Model | None, directions: bool, variables: Any, samples: jax.Array
) -> Measured:
    """Without `variables`, the features go unused, and so are never computed."""

    def kernel(chunk: jax.Array, settings: FeatureSettings) -> tuple[Bands, Any]:
        if model is None:
            return steering.measure(segment_spectra(chunk, settings)), None
        return model.measure(chunk, steering)

    bands, features = map_chunks(kernel, samples, steering.settings)
    if model is None or variables is None:
        flat = np.zeros((len(bands.power), AZIMUTH_BINS), np.float32) if directions else None
        return Measured(bands, Embedding(bands.power[:, :0], ()), flat)
    network = model.bind(variables)
    embedding = network.embed(features)
    direction = network.heads(embedding).direction / variables["calibration"]["direction"]
    return Measured(bands, embedding, direction if directions else None)


def measure(
    method: Method, samples: np.ndarray, *, directions: bool, consult: bool = True
) -> Measured:
    model, variables = method.run and method.run.model, method.variables if consult else None
    return jax.block_until_ready(_measure(method.steering, model, directions, variables, samples))


def _cover(wanted: np.ndarray, size: int) -> list[int]:
    """The first rows of the fewest chunks that hold all the wanted ones.

    >>> _cover(np.array([0, 1, 1, 0, 0, 0, 1], bool), 3)
    [1, 4]
    """
    starts: list[int] = []
    for row in np.flatnonzero(wanted).tolist():
        if not starts or row >= starts[-1] + size:
            starts.append(min(row, len(wanted) - size))
    return starts


def is_busy(active: np.ndarray) -> bool:
    return len(_cover(active, chunk_segments())) * chunk_segments() > _BUSY_SHARE * len(active)


def catch_up(
    method: Method, samples: np.ndarray, measured: Measured, active: np.ndarray
) -> Measured:
    """Adds the network's rows for the active segments of a block that was measured without it."""
    settings, size = method.steering.settings, chunk_segments()
    starts, directions = _cover(active, size), measured.direction is not None

    def whole(*parts: jax.Array) -> np.ndarray:
        rows = np.zeros((len(active), *parts[0].shape[1:]), np.float32)
        for start, part in zip(starts, parts, strict=True):
            rows[start : start + size] = part
        return rows

    chunks = (samples[start * settings.hop :][: settings.span(size)] for start in starts)
    parts = [measure(method, chunk, directions=directions)[1:] for chunk in chunks]
    return Measured(measured.bands, *jax.tree.map(whole, *parts)) if parts else measured


def empty_pool(method: Method) -> Pool:
    """The pool of one silent segment."""
    steering = method.steering
    samples = np.zeros((steering.settings.length, len(steering.array)), np.float32)
    measured = measure(method, samples, directions=method.uses_network_direction)
    response, weights, counts = (np.zeros((1, n)) for n in (AZIMUTH_BINS, steering.grid.bands, 2))
    return Pool(response, weights, counts, jax.device_get(measured.embedding)).over([0])
