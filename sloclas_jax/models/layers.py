"""The usual layers, made faster on a CPU."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


@jax.custom_vjp
def _product(x: jax.Array, weights: jax.Array) -> jax.Array:
    return x @ weights


def _product_backward(saved: tuple[jax.Array, jax.Array], gradient: jax.Array) -> Any:
    x, weights = saved
    # Folded into the product, this transpose would send it to a slower CPU kernel.
    return gradient @ weights.T, jax.lax.optimization_barrier(x.T) @ gradient


_product.defvjp(lambda x, weights: (x @ weights, (x, weights)), _product_backward)

# For `(rows, features)`. The initial scale is PyTorch's, as in the authors' program: before a
# batch norm, it sets the effective learning rate.
Dense = functools.partial(
    nn.Dense,
    kernel_init=nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform"),
    dot_general=lambda x, weights, *_, **__: _product(x, weights),
)


def dropout(key: jax.Array, x: jax.Array, rate: float) -> jax.Array:
    """Dropout of `(rows, features)`.

    A random word for every unit would cost a twentieth of the training step. So each row and each
    column draws one, and a unit's is their sum, scrambled by two rounds of multiply and shift.
    """
    words = jax.random.bits(key, (sum(x.shape),), jnp.uint32)
    # The columns draw first, so that rows of padding change no other row's mask.
    draws = words[x.shape[1] :, None] + words[: x.shape[1]]
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        draws = (draws ^ (draws >> 15)) * jnp.uint32(multiplier)
    return jnp.where(draws >= jnp.uint32(rate * 2**32), x / (1 - rate), 0)


class Block(nn.Module):
    """Dense, batch norm, ReLU, dropout. Training passes `real`, which marks the rows to count."""

    width: int
    dropout_rate: float

    @nn.compact
    def __call__(self, x: jax.Array, real: jax.Array | None) -> jax.Array:
        x = Dense(self.width)(x)
        if real is None:
            return nn.relu(nn.BatchNorm(use_running_average=True)(x))
        x = nn.relu(nn.BatchNorm(use_running_average=False, momentum=0.9)(x, mask=real[:, None]))
        return dropout(self.make_rng("dropout"), x, self.dropout_rate) if self.dropout_rate else x
