"""One step of training, and inference over packed clips."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sloclas_jax.models.slcnet import Outputs, SLCnet
from sloclas_jax.training.examples import Batch, Feeder
from sloclas_jax.training.losses import multitask_loss
from sloclas_jax.training.packing import pack_in_order


class State(NamedTuple):
    """`fixed` holds the model's variables that gradients do not move."""

    params: Any
    fixed: Any
    optimiser: Any
    step: Any

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, **self.fixed}


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def initial_state(
    model: SLCnet, optimiser: optax.GradientTransformation, width: int, key: jax.Array
) -> State:
    fixed = dict(model.init(key, jnp.zeros((1, width)), jnp.zeros(1, int), jnp.ones(1, bool)))
    params = fixed.pop("params")
    return State(params, fixed, optimiser.init(params), jnp.zeros((), jnp.int32))


def batch_loss(
    params: Any, fixed: Any, batch: Batch, key: jax.Array, *, model: SLCnet, doa_weight: float
) -> tuple[jax.Array, Any]:
    """The mean loss over the real clips, and `fixed` with its batch statistics moved on."""
    outputs: Any
    outputs, moved = model.apply(
        {"params": params, **fixed},
        batch.features,
        batch.owners,
        batch.real,
        train=True,
        rngs={"dropout": key},
        mutable=["batch_stats"],
    )
    losses = multitask_loss(outputs, batch.azimuth_deg, batch.class_index, doa_weight=doa_weight)
    return losses.mean(where=batch.real), {**fixed, **moved}


def make_train_step(
    model: SLCnet, optimiser: optax.GradientTransformation, *, doa_weight: float, seed: int
) -> Callable[[State, Batch], tuple[State, jax.Array]]:
    """The jitted step. Given a sharded batch, it computes what one device would."""
    loss_and_gradient = jax.value_and_grad(
        functools.partial(batch_loss, model=model, doa_weight=doa_weight), has_aux=True
    )

    def train_step(state: State, batch: Batch) -> tuple[State, jax.Array]:
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        (loss, fixed), gradient = loss_and_gradient(state.params, state.fixed, batch, key)
        updates, moments = optimiser.update(gradient, state.optimiser, state.params)
        return State(
            optax.apply_updates(state.params, updates), fixed, moments, state.step + 1
        ), loss

    return jax.jit(train_step, donate_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _infer(model: SLCnet, variables: dict[str, Any], batch: Batch) -> Any:
    return model.apply(variables, batch.features, batch.owners, batch.real)


def infer(model: SLCnet, variables: dict[str, Any], feeder: Feeder, clips: np.ndarray) -> Outputs:
    """The model's outputs for at least one clip, on the host."""
    variables = jax.device_put(variables, feeder.replicated)
    parts = []
    for packing in pack_in_order(clips, feeder.examples.lengths, devices=feeder.device_count):
        outputs = jax.device_get(_infer(model, variables, feeder.batch(packing)))
        parts.append([output[: len(packing.clips)] for output in outputs])
    return Outputs(*map(np.concatenate, zip(*parts, strict=True)))
