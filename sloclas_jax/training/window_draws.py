"""The batches of `binaural_cnn`: single windows, drawn from the clips and varied on the device."""

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.framing import total
from sloclas_jax.models.binaural_cnn import RATE_HZ, WINDOW, Windows
from sloclas_jax.training.dice import Dice
from sloclas_jax.training.examples import Batch

_WINDOWS_A_CLIP = 24
# Windows are drawn evenly from those with at least this share of the clip's greatest power.
_QUIETEST = 10 ** (-22 / 10)
# A stretch is coloured by a circular convolution, whose ends are then cut off.
_STRETCH, _MARGIN = 768, 144
_COLOURED, _COLOUR_DB = 0.6, 9.0
_BAND_LIMITED, _LIMIT_HZ = 0.3, 7800.0
_ECHOING, _ECHO_GAIN, _ECHO_S = 0.25, 0.6, (0.002, 0.04)
_EARS_APART_S, _MISMATCH_DB = 0.0007, 0.5


def _colours(dice: Dice) -> jax.Array:
    """`(windows, bins)`: smooth random gains, alike on both ears, and perhaps a band limit."""
    frequencies_hz = np.fft.rfftfreq(_STRETCH, 1 / RATE_HZ)
    octaves = np.log2(frequencies_hz.clip(250, 16000) / 250)
    waves = np.cos(np.outer(np.arange(1, 5), octaves * np.pi / 6))
    gain_db = dice.chance(_COLOURED, 1) * dice.uniform(-_COLOUR_DB, _COLOUR_DB, len(waves)) @ waves
    low_pass = ((_LIMIT_HZ - frequencies_hz) / 800).clip(0, 1)
    return 10 ** (gain_db / 20) * jnp.where(dice.chance(_BAND_LIMITED, 1), low_pass, 1)


def draw_windows(key: jax.Array, batch: Batch) -> Batch:
    """A batch in which each window is a clip of its own. Half have their ears swapped."""
    slots = len(batch.real)
    clips = np.repeat(np.arange(slots), _WINDOWS_A_CLIP)
    dice, tape = Dice(key, len(clips), 32), batch.features.swapaxes(0, 1).reshape(2, -1)
    power = total(ear[:, ::4].astype(float).var(axis=1) for ear in tape.reshape(2, -1, WINDOW))
    owners = jnp.repeat(batch.owners, len(power) // len(batch.owners))
    power = (owners == jnp.arange(slots)[:, None]) * power
    counts = jnp.cumsum(power > _QUIETEST * power.max(axis=1, keepdims=True), axis=1)
    ranks = dice.index(counts[clips, -1]).reshape(slots, -1)
    chosen = jax.vmap(jnp.searchsorted)(counts, ranks + 1).ravel()
    starts = (chosen + dice.uniform(-0.5, 0.5))[:, None] * WINDOW - _MARGIN

    def take(starts: jax.Array) -> jax.Array:
        def one(ear: jax.Array, start: jax.Array) -> jax.Array:
            return jax.lax.dynamic_slice(tape, [ear, start.clip(0)], [1, _STRETCH])[0]

        return jax.vmap(jax.vmap(one), (None, 0))(jnp.arange(2), starts.astype(int)).astype(float)

    # An echo comes from anywhere: either ear may hear it first, and hear it louder.
    echo_s = dice.uniform(*_ECHO_S, 1) + dice.uniform(0, _EARS_APART_S, 2)
    echo = dice.chance(_ECHOING, 1, 1) * dice.uniform(0, _ECHO_GAIN, 2, 1)
    stretches = take(jnp.tile(starts, 2)) + echo * take(starts - echo_s * RATE_HZ)
    stretches = jnp.fft.irfft(jnp.fft.rfft(stretches) * _colours(dice)[:, None])
    gains = 10 ** (dice.uniform(-_MISMATCH_DB, _MISMATCH_DB, 2, 1) / 20)
    windows = stretches[..., _MARGIN:-_MARGIN] * gains * jnp.where(dice.chance(0.5, 1, 1), -1, 1)
    swapped = dice.chance(0.5)
    windows = jnp.where(swapped[:, None, None], windows[:, ::-1], windows).swapaxes(1, 2)
    return Batch(
        features=Windows(windows[:, None], jnp.ones((len(clips), 1))),
        owners=jnp.arange(len(clips)),
        real=batch.real[clips],
        azimuth_deg=jnp.where(swapped, -1, 1) * batch.azimuth_deg[clips] % 360,
        class_index=batch.class_index[clips],
    )
