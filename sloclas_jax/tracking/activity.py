"""Which segments hold a sound from some direction.

A sound shows in one of two ways. It rises above the noise floor, and the bands that rose agree on
a direction. Or it has gone on so long that it is the floor, and then all bands agree. Only ratios
are used, so the recording's gain does not matter.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.bands import SILENCE, Bands
from sloclas_jax.features.steering import Steering
from sloclas_jax.tracking.weighting import (
    RISE_DB,
    RUMBLE_HZ,
    level_db,
    precedence,
    presence,
    salience,
)

# Each segment, the floor moves this share of the way down or up, but rises at most 1 dB a second.
_FALL, _RISE, _MAX_RISE_DB = 0.2, 0.05, 0.08
# A steady sound up to this wide is a source, not a hum, from this height above the bands around it.
# It hides whatever has under this share of its power.
_TONE_WIDTH_HZ, _TONE_DB, _MASKED_SHARE = 1500.0, 20.0, 0.03
# A broad, steady source is sought in this band, and then gives every band this weight.
_STEADY_BAND_HZ, _STEADY_WEIGHT = (RUMBLE_HZ, 8000.0), 0.25
# Sound has at least this share of the squared coherence of a diffuse field.
_WIND_SHARE = 0.45
# A rise is audible, and clear, once it is this high in dB or this wide in Hz.
_AUDIBLE, _CLEAR = (9.0, 700.0), (15.0, 2000.0)
# Real rooms are this coherent with no source at all. A sound must beat that by some deviations.
_QUIET_COHERENCE = 0.06
_ACTIVE_DEVIATIONS, _STRONG_DEVIATIONS = 3.5, 5.0
_SILENT_DB = 10 * np.log10(SILENCE) + 1


class Evidence(NamedTuple):
    """For each segment. An `active` one can extend an event; only `strong` ones make one."""

    response: Any
    weights: Any
    active: Any
    strong: Any


class Memory(NamedTuple):
    """Each band's noise floor, and its level in the last segment."""

    floor_db: Any
    level_db: Any


def _prominence_db(steering: Steering, levels_db: jax.Array) -> jax.Array:
    """Each band's height above the spectrum with its narrow peaks cut off: an opening."""
    reach = min(round(_TONE_WIDTH_HZ / 2 / steering.band_hz), 8)
    opened = jnp.pad(levels_db, ((0, 0), (2 * reach, 2 * reach)), mode="edge")
    for extreme in (jnp.minimum, jnp.maximum):
        size = opened.shape[1] - 2 * reach
        opened = functools.reduce(extreme, (opened[:, s : s + size] for s in range(2 * reach + 1)))
        opened = jax.lax.optimization_barrier(opened)
    return levels_db - opened


def _is_sound(steering: Steering, bands: Bands) -> jax.Array:
    """False for wind on the microphones, which is less coherent than even diffuse sound."""
    coherence = sum(bands.coherence.swapaxes(0, 1) ** 2)
    return coherence >= _WIND_SHARE * (steering.diffuse**2).sum(axis=0)


def initial_memory(steering: Steering) -> Memory:
    return Memory(*np.full((2, steering.grid.bands), np.inf, np.float32))


def _follow_floor(
    floor_db: jax.Array, levels_db: jax.Array, restart: jax.Array, whole: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The last floor, and the one that each segment met. Infinite until there is any sound."""

    def step(floor: jax.Array, inputs: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        level, fresh, usable = inputs
        floor = jnp.where(fresh, jnp.inf, floor)
        gap = level - floor
        moved = floor + jnp.where(gap < 0, _FALL * gap, jnp.minimum(_RISE * gap, _MAX_RISE_DB))
        moved = jnp.where(floor == jnp.inf, level, moved)
        return jnp.where(usable & (level > _SILENT_DB), moved, floor), floor

    return jax.lax.scan(step, floor_db, (levels_db, restart, whole))


def _deviations(steering: Steering, response: jax.Array, weights: Any) -> jax.Array:
    """How far the response's peak is above a quiet room's."""
    quiet = _QUIET_COHERENCE * (weights * steering.scatter).sum(axis=-1)
    return (response.max(axis=-1) - quiet) / steering.deviation(weights)


def _steady_deviations(steering: Steering, bands: Bands) -> jax.Array:
    """`_deviations` when every band that most sounds share has an equal vote."""
    voters = slice(*np.searchsorted(steering.centres_hz, _STEADY_BAND_HZ))
    weights = np.zeros(steering.grid.bands, np.float32)
    weights[voters] = 1
    coarse = steering.respond_coarsely(bands.coherence, voters)
    return _deviations(steering, coarse.reshape(len(coarse), -1), weights)


def detect(
    steering: Steering, bands: Bands, memory: Memory, restart: jax.Array, whole: jax.Array
) -> tuple[Evidence, Memory]:
    """The evidence in some segments, and the memory to go on with.

    `restart` marks a recording's first segment. `whole` marks those that lie wholly within one:
    the step at either end of a recording is a click on all channels.
    """
    levels_db = level_db(bands.power)
    floor_db, floors_db = _follow_floor(memory.floor_db, levels_db, restart, whole)
    floors_db = jnp.where(floors_db == jnp.inf, levels_db, floors_db)
    is_sound = _is_sound(steering, bands)
    height_db = jnp.where(is_sound, levels_db - floors_db, 0)
    rise = salience(height_db)

    # A faint sound does not take over from a loud tone, which is all that a network would hear.
    tone_db = _prominence_db(steering, jnp.minimum(floors_db, levels_db))
    tone_power, other_power = (
        jnp.where(is_sound & chosen, bands.power, 0).sum(axis=-1)
        for chosen in (tone_db > _TONE_DB, tone_db <= _TONE_DB)
    )
    unmasked = other_power >= _MASKED_SHARE * tone_power
    audible, clear = (
        (height_db.max(axis=-1) > least_db) | (rise.sum(axis=-1) * steering.band_hz > least_hz)
        for least_db, least_hz in (_AUDIBLE, _CLEAR)
    )
    clear &= unmasked

    # With nothing clearly above the floor, the floor itself may be a source: broad, or a tone.
    steady = _steady_deviations(steering, bands)
    broad = (steady > _ACTIVE_DEVIATIONS) & ~clear & unmasked
    tonal = (tone_power > 0) & ~clear & ~broad

    onset = precedence(jnp.diff(levels_db, axis=0, prepend=memory.level_db[None]))
    tone = salience(tone_db - _TONE_DB + RISE_DB[1])
    weights = jnp.where(tonal[:, None], tone, rise * onset)
    weights = (weights + _STEADY_WEIGHT * broad[:, None]) * presence(steering, levels_db)
    response = steering.respond(bands.coherence, weights)
    weighted = _deviations(steering, response, weights)
    active = whole & (broad | ((audible | tonal) & (weighted > _ACTIVE_DEVIATIONS)))
    strong = active & (jnp.where(clear | tonal, weighted, steady) > _STRONG_DEVIATIONS)
    return Evidence(response, weights, active, strong), Memory(floor_db, levels_db[-1])
