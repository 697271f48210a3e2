"""One step of training, and inference over packed clips."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sloclas_jax.models.base import Model, Outputs
from sloclas_jax.training import tapes
from sloclas_jax.training.examples import Batch, Feeder
from sloclas_jax.training.packing import Packing, pack_in_order

# Gives one value a clip.
Loss = Callable[[Outputs, Batch], jax.Array]


class State(NamedTuple):
    """`fixed` holds the model's variables that gradients do not move."""

    params: Any
    fixed: Any
    optimiser: Any
    step: Any

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, **self.fixed}


def _inputs(model: Model, batch: Batch) -> tuple[Any, jax.Array, jax.Array]:
    """The model's arguments, from a batch as the feeder gives it."""
    if model.keeps_audio:
        batch = tapes.listen(model.kernel, batch, model.features)
    return batch.features, batch.owners, batch.real


@functools.partial(jax.jit, static_argnums=(0, 1))
def initial_state(
    model: Model, optimiser: optax.GradientTransformation, row: jax.Array, key: jax.Array
) -> State:
    """`row` is any row of the examples' table."""
    batch = Batch(row[None], jnp.zeros(1, int), jnp.ones(1, bool), None, None)
    fixed = dict(model.init(key, *_inputs(model, batch)))
    params = fixed.pop("params")
    return State(params, fixed, optimiser.init(params), jnp.zeros((), jnp.int32))


def batch_loss(
    params: Any, fixed: Any, batch: Batch, key: jax.Array, *, model: Model, loss: Loss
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
        mutable=list(fixed.keys() & {"batch_stats"}),
    )
    return loss(outputs, batch).mean(where=batch.real), {**fixed, **moved}


def make_train_step(
    model: Model, optimiser: optax.GradientTransformation, loss: Loss, *, seed: int
) -> Callable[[State, Batch], tuple[State, jax.Array]]:
    """The jitted step. Given a sharded batch, it computes what one device would."""
    loss_and_gradient = jax.value_and_grad(
        functools.partial(batch_loss, model=model, loss=loss), has_aux=True
    )

    def train_step(state: State, batch: Batch) -> tuple[State, jax.Array]:
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        (value, fixed), gradient = loss_and_gradient(state.params, state.fixed, batch, key)
        updates, moments = optimiser.update(gradient, state.optimiser, state.params)
        params = optax.apply_updates(state.params, updates)
        return State(params, fixed, moments, state.step + 1), value

    return jax.jit(train_step, donate_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _infer(model: Model, variables: dict[str, Any], batch: Batch) -> Any:
    return model.apply(variables, *_inputs(model, batch))


@functools.partial(jax.jit, static_argnums=0)
def apply(model: Model, variables: dict[str, Any], batch: Batch) -> Any:
    """The outputs for a batch that has its features."""
    return model.apply(variables, batch.features, batch.owners, batch.real)


def infer(model: Model, variables: dict[str, Any], feeder: Feeder, clips: np.ndarray) -> Outputs:
    """The model's outputs for at least one clip, on the host."""
    variables = feeder.put(variables, feeder.replicated)

    def outputs_of(packing: Packing) -> list[np.ndarray]:
        outputs = feeder.get(_infer(model, variables, feeder.batch(packing)))
        return [output[: len(packing.clips)] for output in outputs]

    packings = pack_in_order(clips, feeder.examples.lengths, devices=feeder.device_count)
    return Outputs(*map(np.concatenate, zip(*feeder.map(outputs_of, packings), strict=True)))
