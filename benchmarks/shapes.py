"""The public kernels on other channel counts and rates, beside their FFTs alone."""

import functools

import jax
import numpy as np

from benchmarks import timing
from sloclas_jax import extract_features, gcc_phat
from sloclas_jax.settings import FeatureSettings

SECONDS = 30


def main() -> None:
    transform = jax.jit(jax.numpy.fft.rfft)
    for channels, rate in ((2, 16000), (8, 16000), (4, 44100), (2, 48000), (8, 48000)):
        audio = np.random.default_rng(0).standard_normal((SECONDS * rate, channels), np.float32)
        settings = FeatureSettings(rate)
        count = settings.segment_count(len(audio))
        frames = jax.device_put(np.resize(audio, (channels * count, settings.fft_size)))
        contenders = {
            "extract_features": functools.partial(extract_features, audio, rate),
            "gcc_phat": functools.partial(gcc_phat, audio, rate),
            "the segments' FFTs alone": functools.partial(transform, frames),
        }
        title = f"{channels} channels at {rate} Hz"
        timing.show(title, timing.race(contenders, 3), per=1e-6 * count, unit="µs a segment")
