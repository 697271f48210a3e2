"""Channels that are broken or wired wrongly, which would give confident and wrong directions."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.bands import Bands
from sloclas_jax.features.steering import Steering
from sloclas_jax.settings import HOP_S
from sloclas_jax.tracking.activity import Evidence

# Wherever diffuse sound is this coherent, any real sound is in phase on both microphones.
_IN_PHASE = 0.7
_IDENTICAL = 0.9999
# A noiseless source square on to a pair makes it identical too, but then the others agree.
_GOOD_FIT = 0.85
# A channel is deaf if it has under this squared coherence in the bands where others have over that.
_UNSHARED, _SHARED, _LEAST_BANDS = 0.2, 0.7, 3
# Or if it has under this share of a working channel's power; for two, the second, when unshared.
_DEAD, _LOPSIDED = 1e-4, 0.03
# A fault is fatal in this share of a recording, and is noted once it lasts this many segments.
_FATAL_SHARE, _LASTING = 0.5, 4


class Symptoms(NamedTuple):
    """For each segment: which pairs look opposed or copied, and which channels deaf."""

    opposed: Any
    copied: Any
    deaf: Any

    @property
    def withheld(self) -> Any:
        """A copy misleads, and too few channels leave a direction ambiguous."""
        working = (~self.deaf).sum(axis=-1)
        return self.copied.any(axis=-1) | (working < min(3, self.deaf.shape[-1]))


def _deaf(steering: Steering, bands: Bands, active: jax.Array) -> jax.Array:
    """Dead, or carrying only noise of its own."""
    count, (real, imag) = len(steering.array), jnp.split(bands.coherence, 2, axis=1)
    squared, levels = real**2 + imag**2, bands.levels
    if count == 2:
        lopsided = levels.min(axis=-1) < _LOPSIDED * levels.max(axis=-1)
        unshared = lopsided & (squared[:, 0].mean(axis=-1) < _UNSHARED) & ~active
        dead = levels < _DEAD * levels.max(axis=-1, keepdims=True)
        return dead | (unshared & ~dead.any(axis=-1))[:, None]
    pairs_of = np.array(
        [
            np.flatnonzero((np.array(np.triu_indices(count, 1)) == c).any(axis=0))
            for c in range(count)
        ]
    )
    # Without a source, microphones share only the bands where diffuse sound is coherent.
    near = (steering.diffuse[pairs_of].max(axis=1) > _IN_PHASE).all(axis=0)
    telling = (squared.max(axis=1) > _SHARED) & (active[:, None] | near)
    shared = (squared * telling[:, None]).sum(axis=-1)[:, pairs_of].max(axis=-1)
    told = telling.sum(axis=-1, keepdims=True)
    louder = sum((levels < _DEAD * other[:, None]) * 1 for other in levels.T)
    return ((shared < _UNSHARED * told) & (told >= _LEAST_BANDS)) | (louder >= 2)


def symptoms(steering: Steering, bands: Bands, evidence: Evidence) -> Symptoms:
    in_phase = (steering.diffuse > _IN_PHASE).astype(np.float32)
    real = bands.coherence[:, : len(in_phase)]
    opposed = (real * in_phase).sum(axis=-1) < -0.4 * in_phase.sum(axis=-1)
    fit = evidence.response.max(axis=-1) / (evidence.weights * steering.scatter).sum(axis=-1)
    excused = (fit > _GOOD_FIT) & (len(steering.array) > 2)
    copied = (real.mean(axis=-1) > _IDENTICAL) & ~excused[:, None]
    return Symptoms(opposed, copied, _deaf(steering, bands, evidence.active))


class Tally:
    """Counts one recording's symptoms. `channels` are the microphones' numbers in the file."""

    def __init__(self, channels: tuple[int, ...]) -> None:
        self._channels, self.segments = channels, 0
        self._pairs = [f"{i} and {j}" for i, j in itertools.combinations(channels, 2)]
        sizes = len(self._pairs), len(self._pairs), len(channels)
        self._counts = Symptoms(*(np.zeros(size, int) for size in sizes))
        self._first = Symptoms(*(np.full(size, np.inf) for size in sizes))

    def add(self, found: Symptoms) -> None:
        for counts, first, shown in zip(self._counts, self._first, found, strict=True):
            if shown.any():
                counts += shown.sum(axis=0)
                np.minimum(
                    first,
                    np.where(shown.any(axis=0), self.segments + shown.argmax(axis=0), np.inf),
                    out=first,
                )
        self.segments += len(found.deaf)

    @property
    def is_opposed(self) -> bool:
        return bool(self._counts.opposed.max() > _FATAL_SHARE * self.segments)

    def fatal(self) -> str | None:
        """Why no direction in the recording can be trusted, if that is so."""
        for counts, fault in zip(
            self._counts, ("opposite polarity", "the same signal"), strict=False
        ):
            if len(faulty := np.flatnonzero(counts > _FATAL_SHARE * self.segments)):
                pairs = ", ".join(self._pairs[pair] for pair in faulty[:3])
                return f"channels {pairs} have {fault}, so any direction would be wrong"
        return None

    def notes(self, *, timed: bool = True) -> list[str]:
        """The faults that lasted only a while, or that left enough channels working."""

        def lasting(kind: str) -> tuple[np.ndarray, str]:
            counts, first = getattr(self._counts, kind), getattr(self._first, kind)
            faulty = np.flatnonzero(counts >= _LASTING)
            if not (timed and len(faulty)):
                return faulty, ""
            return (
                faulty,
                f" for {counts.max() * HOP_S:.1f} s, from {first[faulty].min() * HOP_S:.1f} s",
            )

        notes, (pairs, when) = [], lasting("copied")
        if len(pairs):
            notes.append(
                f"channels {self._pairs[pairs[0]]} have the same signal{when}, which is left out"
            )
        deaf, when = lasting("deaf")
        if len(deaf):
            names = (" or " if len(self._channels) == 2 else " and ").join(
                str(self._channels[c]) for c in deaf
            )
            notes.append(f"channel {names} is dead or only noise{when}")
        return notes
