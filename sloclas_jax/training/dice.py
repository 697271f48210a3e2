"""Random numbers for each example of a batch, cut from one draw: each would compile apart."""

import math
from typing import Any

import jax


class Dice:
    def __init__(self, key: jax.Array, examples: int, count: int = 256) -> None:
        self._draws, self._used = jax.random.uniform(key, (examples, count)), 0

    def uniform(self, low: float = 0.0, high: float = 1.0, *shape: int) -> jax.Array:
        start, self._used = self._used, self._used + math.prod(shape)
        draws = self._draws[:, start : self._used].reshape(len(self._draws), *shape)
        return low + (high - low) * draws

    def chance(self, share: float, *shape: int) -> jax.Array:
        return self.uniform(0, 1, *shape) < share

    def index(self, count: Any) -> jax.Array:
        return (self.uniform() * count).astype(int)
