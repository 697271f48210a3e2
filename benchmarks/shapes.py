"""The public kernels on other channel counts and rates, beside their FFTs alone."""

import functools

import jax
import numpy as np

from benchmarks import timing
from sloclas_jax import extract_features, gcc_phat, parallel
from sloclas_jax.settings import FeatureSettings

SECONDS, PARTS = 32, 10
_transform = jax.jit(jax.numpy.fft.rfft)


def ffts_alone(frames: jax.Array, times: int) -> None:
    """On every core, and on frames that stay in cache."""
    for _ in parallel.ordered_map(lambda _: _transform(frames).block_until_ready(), range(times)):
        pass


def main() -> None:
    for channels, rate in ((2, 16000), (8, 16000), (4, 44100), (2, 48000), (8, 48000)):
        audio = np.random.default_rng(0).standard_normal((SECONDS * rate, channels), np.float32)
        settings = FeatureSettings(rate)
        count = settings.segment_count(len(audio))
        frames = jax.device_put(np.resize(audio, (channels * count // PARTS, settings.fft_size)))
        contenders = {
            "extract_features": functools.partial(extract_features, audio, rate),
            "gcc_phat": functools.partial(gcc_phat, audio, rate),
            "the segments' FFTs alone": functools.partial(ffts_alone, frames, PARTS),
        }
        title = f"{channels} channels at {rate} Hz"
        timing.show(title, timing.race(contenders, 3), per=1e-6 * count, unit="µs a segment")
