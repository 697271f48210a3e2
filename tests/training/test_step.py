import os
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from sloclas_jax import extract_features
from sloclas_jax.models.base import Outputs
from sloclas_jax.models.layers import Dense, dropout
from sloclas_jax.models.slcnet import SLCnet
from sloclas_jax.training import examples as feeding
from sloclas_jax.training import losses, step
from sloclas_jax.training.packing import Packing, pack_epoch, pack_in_order
from tests.conftest import ROOT

MODEL = SLCnet(3, width=64, dropout_rate=0)
ADAM = optax.adam(1e-3)
ROW = np.zeros(618, np.float32)


def paper_loss(outputs, batch):
    return losses.multitask_loss(outputs, batch.azimuth_deg, batch.class_index, doa_weight=0.9)


def make_examples():
    random = np.random.default_rng(0)
    lengths = random.integers(1, 9, 10)
    table = random.normal(size=(lengths.sum(), 618)).astype(np.float32)
    return feeding.Examples(table, lengths, random.uniform(0, 360, 10), random.integers(0, 3, 10))


def one_step(packing, devices=None):
    """The loss, batch statistics and gradients."""
    feeder = feeding.Feeder(make_examples(), devices)
    state = jax.device_put(
        step.initial_state(MODEL, ADAM, ROW, jax.random.key(0)), feeder.replicated
    )
    gradient = jax.value_and_grad(step.batch_loss, has_aux=True)
    compiled = jax.jit(gradient, static_argnames=["model", "loss"])
    batch = feeder.batch(packing)
    assert len(batch.features.sharding.device_set) == feeder.device_count
    return compiled(
        state.params, state.fixed, batch, jax.random.key(0), model=MODEL, loss=paper_loss
    )


def assert_close(first, second):
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=2e-6)


def test_parameter_count_is_the_authors():
    state = jax.eval_shape(lambda: step.initial_state(SLCnet(10), ADAM, ROW, jax.random.key(0)))
    assert sum(leaf.size for leaf in jax.tree.leaves(state.params)) == 4_170_098


def test_padding_changes_nothing():
    rows = int(make_examples().lengths.sum())
    assert_close(
        one_step(Packing(np.arange(10), 10, rows)), one_step(Packing(np.arange(10), 16, 99))
    )


def test_a_resident_table_gives_the_batches_that_streaming_does(monkeypatch):
    packing = Packing(np.array([7, 2, 5]), 4, 32)
    streamed = feeding.Feeder(make_examples()).batch(packing)
    monkeypatch.setattr(feeding, "fits_on_device", lambda table: True)
    assert_close(feeding.Feeder(make_examples()).batch(packing), streamed)


def compare_four_devices_with_one():
    assert jax.device_count() == 4
    packing = Packing(np.arange(10), 12, 64)
    assert_close(one_step(packing), one_step(packing, jax.devices()[:1]))


def test_four_devices_take_the_step_that_one_does():
    forced = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    code = "from tests.training.test_step import *; compare_four_devices_with_one()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | forced, cwd=ROOT, check=True)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_features_and_training_lower_for_accelerators(platform):
    features = jax.jit(lambda audio: extract_features(audio, 48000))
    audio = jax.ShapeDtypeStruct((2, 96000, 4), jnp.float32)
    exported = jax.export.export(features, platforms=[platform])(audio)
    assert exported.out_avals[0].shape == (2, 25, 618)
    products = [line for line in exported.mlir_module().splitlines() if "hlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)

    state = jax.eval_shape(lambda: step.initial_state(SLCnet(3), ADAM, ROW, jax.random.key(0)))
    batch = jax.device_get(feeding.Feeder(make_examples()).batch(Packing(np.arange(10), 10, 64)))
    train_step = step.make_train_step(SLCnet(3), ADAM, paper_loss, seed=0)
    assert jax.export.export(train_step, platforms=[platform])(state, batch).platforms == (
        platform,
    )


def test_the_loss_is_the_papers_on_a_circle():
    outputs = Outputs(jnp.zeros((1, 360)), jnp.zeros((1, 4)), None)
    labels = jnp.array([359.0]), jnp.array([2])
    squared_error = 8 * np.sqrt(np.pi / 2) / 360
    for weight in (0, 0.99, 1):
        loss = losses.multitask_loss(outputs, *labels, doa_weight=weight)
        assert loss[0] == pytest.approx(weight * squared_error + (1 - weight) * np.log(4), rel=1e-5)


def test_dropout_drops_a_fifth_without_bias():
    dropped = dropout(jax.random.key(0), jnp.ones((1000, 1024)), 0.2)
    assert float(jnp.mean(dropped == 0)) == pytest.approx(0.2, abs=0.003)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.003)
    # Independent masks would correlate with a deviation of 1 / sqrt(1000), and no more.
    for matrix in (dropped, dropped.T):
        correlations = np.corrcoef(matrix)[np.triu_indices(len(matrix), 1)]
        assert correlations.std() < 0.033
        assert np.abs(correlations).max() < 0.2


def test_the_dense_layer_has_the_gradients_of_a_plain_one():
    x = jax.random.normal(jax.random.key(0), (5, 7))
    variables = Dense(3).init(jax.random.key(1), x)

    def gradients(layer):
        return jax.grad(lambda *inputs: jnp.sin(layer.apply(*inputs)).sum(), (0, 1))(variables, x)

    assert_close(gradients(Dense(3)), gradients(nn.Dense(3)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("tail", [0, 1.2])
def test_an_epoch_holds_every_clip_once_with_little_padding(seed, tail):
    random = np.random.default_rng(seed)
    count = random.integers(100, 3000)
    lengths = np.ceil(random.integers(5, 25, count) * random.lognormal(0, tail, count)).astype(int)
    packings = pack_epoch(np.arange(count), lengths, batch_size=32, devices=4, random=random)
    assert sorted(np.concatenate([packing.clips for packing in packings])) == list(range(count))
    for clips, slots, rows in packings:
        assert len(clips) <= slots <= 32
        assert 0.9 * rows <= lengths[clips].sum() <= rows
        assert rows % 4 == slots % 4 == 0
    assert tail or len({packing.rows for packing in packings}) <= 3


def test_inference_takes_a_clip_of_any_length():
    lengths = np.array([3, 5000, 1024, 1, *[2] * 200])
    packings = list(pack_in_order(np.arange(len(lengths)), lengths, devices=1))
    assert np.concatenate([p.clips for p in packings]).tolist() == list(range(len(lengths)))
    assert all(lengths[p.clips].sum() <= p.rows and len(p.clips) <= p.slots for p in packings)
