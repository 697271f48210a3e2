"""The band that a recording really holds: 16 kHz content in a 48 kHz file is common."""

from collections.abc import Iterable

import numpy as np

LEVEL_BANDS = 64
_CLIFF_DB = 20.0
_LOWEST_EDGE_HZ = 3000.0


def spectrum_db(clips: Iterable[np.ndarray]) -> np.ndarray:
    """The mean level in `LEVEL_BANDS` equal bands. Averaging decibels favours the background."""
    size = 8 * LEVEL_BANDS
    total, count = np.zeros(LEVEL_BANDS), 0
    for samples in clips:
        whole = samples[: len(samples) // size * size].reshape(-1, size, samples.shape[1])
        frames = whole[:: len(whole) // 8 + 1].transpose(0, 2, 1).reshape(-1, size)
        frames = frames[frames.any(axis=1)]
        power = np.abs(np.fft.rfft(frames * np.hanning(size))[:, 1:]) ** 2
        banded = power.reshape(len(frames), LEVEL_BANDS, 4).mean(axis=-1)
        total += 10 * np.log10(banded + 1e-30).sum(axis=0)
        count += len(frames)
    return total / max(count, 1)


def upper_edge_hz(level_db: np.ndarray, sample_rate: int) -> float:
    """Where the spectrum falls off a cliff and stays down; Nyquist if it never does."""
    width_hz = sample_rate / 2 / len(level_db)
    for band in range(int(_LOWEST_EDGE_HZ / width_hz), len(level_db)):
        above = level_db[band + max(2, band // 6) :]
        if len(above) and level_db[band - 1] - above.max() > _CLIFF_DB:
            halfway = (level_db[band - 1] + above.max()) / 2
            return float((band + np.argmax(level_db[band:] < halfway)) * width_hz)
    return sample_rate / 2
