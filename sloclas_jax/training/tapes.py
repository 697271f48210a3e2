"""Batches for the models that keep their audio, and compute features afresh in each step.

A row is one hop of `(channels, samples)`. Each clip ends with a silent row, so that a batch is a
tape on which no segment sees a neighbour. What is heard is a mix of delayed copies of that tape,
rendered a chunk at a time, straight into the kernel.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.audio.samples import as_float
from sloclas_jax.features.framing import Kernel, chunk_segments
from sloclas_jax.settings import FeatureSettings
from sloclas_jax.training.examples import Batch

PEAK = 2**15 - 1
# A segment lies within this many rows.
_REACH = 3


def to_rows(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """A clip at full scale in 16 bits, which loses nothing to a model that ignores gain."""
    samples = as_float(samples)
    count, channels = settings.segment_count(len(samples)) + 1, samples.shape[1]
    rows = np.zeros((count * settings.hop, channels), np.int16)
    rows[: len(samples)] = np.rint(samples * (PEAK / max(np.abs(samples).max(), 1e-20)))
    return rows.reshape(count, settings.hop, channels).swapaxes(1, 2)


class Paths(NamedTuple):
    """For each `(path, channel, row)`: where in some flat samples it starts, and its gain."""

    samples: jax.Array
    starts: jax.Array
    gains: jax.Array

    def add_to(self, mix: jax.Array, rows: jax.Array, inside: jax.Array) -> jax.Array:
        """Adds some rows to `(channels, rows, hop)`. Unrolled, this fuses into slower loops."""

        def take(start: jax.Array) -> jax.Array:
            hop = mix.shape[-1]
            return jax.lax.dynamic_slice(self.samples, [start], [hop], allow_negative_indices=False)

        def add(mix: jax.Array, path: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            starts, gains = path
            return mix + jax.vmap(jax.vmap(take))(starts) * gains[..., None] * inside, None

        return jax.lax.scan(add, mix, (self.starts[..., rows], self.gains[..., rows]))[0]


class Tape:
    """Where a batch's clips lie. `clips` and `places` give each row's clip, and its place there."""

    def __init__(self, batch: Batch, settings: FeatureSettings) -> None:
        self.batch, self.settings = batch, settings
        rows, self.channels, _ = batch.features.shape
        self.members = batch.owners == jnp.arange(len(batch.real))[:, None]
        self.clips = batch.owners.clip(max=len(batch.real) - 1)
        self.first_rows = self.members.argmax(axis=1)
        self.places = jnp.arange(rows) - self.first_rows[self.clips]

    def by_row(self, values: Any) -> jax.Array:
        """`(paths, channels, rows)`, from `(clips, paths, channels)` or what broadcasts to that."""
        values = values + jnp.zeros((len(self.members), 1, self.channels), int)
        return jnp.moveaxis(values[self.clips], 0, -1)

    def paths(self, order: Any, advance: Any = 0, gain: Any = 1.0) -> Paths:
        """Each clip's channels in some order, and some samples early. Takes what `by_row` does."""
        rows, settings = self.batch.features, self.settings
        margin = jnp.zeros((2, settings.hop), rows.dtype)
        parts = [part for channel in range(self.channels) for part in (margin, rows[:, channel])]
        starts = self.by_row(order * (len(rows) + 2) * settings.hop + advance) - settings.lead
        starts += (jnp.arange(len(rows)) + 2) * settings.hop
        return Paths(jnp.concatenate([*parts, margin]).ravel(), starts, self.by_row(gain / PEAK))

    def listen(self, kernel: Kernel, paths: list[Paths], lengths: Any = None) -> Batch:
        """The batch with the features of the paths' sum, of which each clip has `lengths` samples.

        The silent rows become padding.
        """
        batch, settings, count = self.batch, self.settings, len(self.clips)
        if lengths is None:
            lengths = (self.members.sum(axis=1) - 1) * settings.hop
        offsets = self.places * settings.hop - settings.lead

        def on_rows(rows: jax.Array) -> Any:
            times = offsets[rows, None] + jnp.arange(settings.hop)
            inside = (times >= 0) & (times < lengths[self.clips[rows], None])
            inside &= (rows < count)[:, None]
            mix = jnp.zeros((self.channels, *inside.shape))
            for each in paths:
                mix = each.add_to(mix, rows, inside)
            span = settings.span(len(rows) - _REACH + 1)
            return kernel(mix.reshape(self.channels, -1)[:, :span], settings)

        # One chunk leaves the devices to share it, where a loop would not.
        size = min(chunk_segments(), count) if jax.default_backend() == "cpu" else count
        chunks = np.arange(0, count, size)[:, None] + np.arange(size + _REACH - 1)
        features = jax.lax.map(on_rows, chunks)
        features = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:count], features)
        last = batch.owners != jnp.append(batch.owners[1:], len(batch.real))
        return batch._replace(
            features=features, owners=jnp.where(last, len(batch.real), batch.owners)
        )


def listen(kernel: Kernel, batch: Batch, settings: FeatureSettings) -> Batch:
    """The batch with its clips' features, as they were recorded."""
    tape = Tape(batch, settings)
    return tape.listen(kernel, [tape.paths(np.arange(tape.channels))])
