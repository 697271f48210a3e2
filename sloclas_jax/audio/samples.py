"""Audio in memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike


class Audio(NamedTuple):
    """`(samples, channels)`, as floats or as signed integers at full scale."""

    samples: np.ndarray
    sample_rate: int


def full_scale(dtype: DTypeLike) -> float:
    """The sample value that stands for 1."""
    return 2.0 ** (8 * np.dtype(dtype).itemsize - 1) if np.dtype(dtype).kind == "i" else 1.0


def as_float(samples: np.ndarray) -> np.ndarray:
    """float32 in [-1, 1).

    >>> as_float(np.array([-16384], np.int16))
    array([-0.5], dtype=float32)
    """
    if samples.dtype == np.float32:
        return samples
    return np.multiply(samples, 1 / full_scale(samples.dtype), dtype=np.float32)
