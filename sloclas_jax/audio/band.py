"""The band that a recording really holds: 16 kHz content in a 48 kHz file is common."""

import numpy as np

from sloclas_jax.audio.samples import as_float

_FRAME, _BANDS, _FRAMES_A_PIECE = 256, 64, 6
_WINDOW = np.blackman(_FRAME) / np.linalg.norm(np.blackman(_FRAME))
_LOWEST_EDGE_HZ = 3000.0
# An empty band lies this far below its neighbour, and holds no more than 16-bit dither does.
_CLIFF_DB, _EMPTY_DB = 15.0, -93.0


class Meter:
    """Samples the spectrum of audio. Averaging decibels favours the background."""

    def __init__(self) -> None:
        self._total_db, self._frames = np.zeros(_BANDS), 0

    def add(self, samples: np.ndarray) -> None:
        if len(samples) < _FRAME:
            return
        starts = np.linspace(0, len(samples) - _FRAME, _FRAMES_A_PIECE, dtype=int)
        frames = as_float(samples[starts[:, None] + np.arange(_FRAME)]).swapaxes(1, 2)
        frames = frames[frames.any(axis=-1)]
        power = np.abs(np.fft.rfft(frames * _WINDOW)[:, 1:]) ** 2
        self._total_db += 10 * np.log10((power[:, ::2] + power[:, 1::2]) / 2 + 1e-30).sum(axis=0)
        self._frames += len(frames)

    def upper_edge_hz(self, sample_rate: int) -> float:
        """Where the spectrum falls off a cliff and stays empty; Nyquist if it never does."""
        level_db, width_hz = self._total_db / max(self._frames, 1), sample_rate / 2 / _BANDS
        if level_db[-1] < _EMPTY_DB:
            for band in range(int(_LOWEST_EDGE_HZ / width_hz), _BANDS):
                above_db = level_db[band + max(3, band // 6) :]
                if len(above_db) and above_db.max() < min(
                    level_db[band - 1] - _CLIFF_DB, _EMPTY_DB
                ):
                    edge_db = level_db[band - 1] - _CLIFF_DB
                    return float((band + np.argmax(level_db[band:] < edge_db)) * width_hz)
        return sample_rate / 2
