"""Changing the sample rate, alike on all channels."""

from collections.abc import Iterable, Iterator

import numpy as np

from sloclas_jax.audio.samples import Audio, as_float


def resample_blocks(
    blocks: Iterable[np.ndarray], *, from_rate: int, to_rate: int, channels: int
) -> Iterator[np.ndarray]:
    """Resamples a stream, without delay. The result does not depend on how it was cut."""
    if from_rate == to_rate:
        yield from blocks
        return
    import soxr  # Here, so that the kernels also run where only JAX is installed.

    stream = soxr.ResampleStream(from_rate, to_rate, channels)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(as_float(block)))
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True)


def resample(audio: Audio, sample_rate: int) -> np.ndarray:
    if audio.sample_rate == sample_rate:
        return audio.samples
    blocks = resample_blocks(
        [audio.samples],
        from_rate=audio.sample_rate,
        to_rate=sample_rate,
        channels=audio.samples.shape[1],
    )
    return np.concatenate(list(blocks))
