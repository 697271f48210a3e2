"""`bayes_filter` beside dynamax's `hmm_filter`, on the same model of 360 bins."""

import functools
import math

import jax
import numpy as np
import scipy.linalg
from dynamax.hidden_markov_model import hmm_filter

from benchmarks import timing
from sloclas_jax import FilterSettings, bayes_filter
from sloclas_jax.settings import HOP_S
from sloclas_jax.tracking.bayes import drift_kernel


def main() -> None:
    settings = FilterSettings()
    jump = -math.expm1(-settings.jumps_per_s * HOP_S)
    matrix = (1 - jump) * scipy.linalg.circulant(drift_kernel(360, HOP_S, settings)) + jump / 360
    start, matrix = jax.device_put((np.full(360, 1 / 360, "f4"), matrix.astype("f4")))

    def dynamax(scores: jax.Array) -> jax.Array:
        return hmm_filter(start, matrix, scores).filtered_probs

    for shape in ((20_000,), (200,), (32, 1000)):
        scores = 3 * jax.random.normal(jax.random.key(0), (*shape, 360))
        peer = jax.jit(jax.vmap(dynamax) if len(shape) > 1 else dynamax)
        contenders = {
            "sloclas-jax": lambda scores=scores: bayes_filter(scores).beliefs,
            "dynamax": functools.partial(peer, scores),
        }
        timings = timing.race(contenders, 10)
        np.testing.assert_allclose(*(work() for work in contenders.values()), atol=1e-4)
        title = " recordings of ".join(map(str, shape)) + " steps"
        timing.show(title, timings, per=1e-6 * math.prod(shape), unit="µs a step")
