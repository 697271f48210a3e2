"""Faults of the samples themselves: NaN, a DC offset and clipping."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from sloclas_jax.audio.samples import as_float, full_scale

# Beyond this, a sample's power would overflow.
_HUGE = 1e12
# An offset is measured over the first few stretches. It counts if it is this large, and this many
# times its own deviation.
_STRETCHES, _STRETCH_S, _LEAST_OFFSET, _STEADY = 8, 0.02, 0.002, 5.0
# Clipping is a run of this many samples at a piece's extreme, if that is at least this loud.
_FLAT_RUN, _LEAST_CEILING = 3, 0.05


def dc_offset(samples: np.ndarray, sample_rate: int) -> np.ndarray | None:
    """Each channel's, from the first 160 ms; None if there is none to speak of."""
    start = samples[: round(_STRETCHES * _STRETCH_S * sample_rate)]
    if len(start) < _STRETCHES:
        return None
    stretches = as_float(start[: len(start) // _STRETCHES * _STRETCHES])
    length = len(stretches) // _STRETCHES
    means = np.ones(length, np.float32) @ stretches.reshape(_STRETCHES, length, -1) / length
    offset = means.mean(axis=0)
    if not (np.abs(offset) > np.maximum(_LEAST_OFFSET, _STEADY * means.std(axis=0))).any():
        return None
    return offset


def clipped_channels(piece: np.ndarray, extremes: Iterable[float]) -> set[int]:
    """Those with a flat top at one of the piece's extremes."""
    flat, channels, found = piece.ravel(), piece.shape[1], set[int]()
    for extreme in extremes:
        if abs(float(extreme)) >= _LEAST_CEILING * full_scale(piece.dtype):
            places = np.flatnonzero(flat[: -(_FLAT_RUN - 1) * channels] == extreme)
            for step in range(1, _FLAT_RUN):
                places = places[flat[places + step * channels] == extreme]
            found.update(np.unique(places % channels).tolist())
    return found


class Checkup:
    """Mends one recording as it passes. `channels` are the microphones' numbers in the file."""

    def __init__(self, sample_rate: int, channels: tuple[int, ...]) -> None:
        self._sample_rate, self._channels = sample_rate, channels
        self._offset: np.ndarray | None = None
        self._clipped: set[int] = set()
        self.damage: str | None = None

    def _finite(self, piece: np.ndarray) -> np.ndarray:
        low, high = piece.min(), piece.max()
        if piece.dtype.kind == "f" and not -_HUGE < low <= high < _HUGE:
            self.damage = "samples that are NaN or infinite were taken as 0"
            return np.where(np.abs(piece) < _HUGE, piece, 0)
        # An earlier stage may have clipped below full scale, but then alike on both sides.
        peak = max(-float(low), float(high))
        if (
            low < high
            and min(abs(float(low) + float(high)), full_scale(piece.dtype) - peak) < 0.01 * peak
        ):
            self._clipped |= clipped_channels(piece, (low, high))
        return piece

    def mend(self, pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The result does not depend on how the recording is cut into pieces."""
        finite, first = (self._finite(piece) for piece in pieces if len(piece)), []
        for piece in finite:
            first.append(piece)
            if sum(map(len, first)) >= _STRETCHES * _STRETCH_S * self._sample_rate:
                break
        if first:
            start = first[0] if len(first) == 1 else np.concatenate(list(map(as_float, first)))
            self._offset = dc_offset(start, self._sample_rate)
        for piece in itertools.chain(first, finite):
            yield piece if self._offset is None else as_float(piece) - self._offset

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._offset is not None:
            notes.append(f"a DC offset of up to {np.abs(self._offset).max():.3f} was taken out")
        if self._clipped:
            names = ", ".join(str(self._channels[channel]) for channel in sorted(self._clipped))
            notes.append(f"clipping on channel {names}")
        return notes
