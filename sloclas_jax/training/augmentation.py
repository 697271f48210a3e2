"""Making each clip sound as it might elsewhere, on the device, afresh in every step."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.framing import Kernel
from sloclas_jax.features.looks import Looks, grid_of, mel_centres_hz
from sloclas_jax.features.mfcc import FRAMES_PER_SEGMENT
from sloclas_jax.settings import FeatureSettings
from sloclas_jax.training.dice import Dice
from sloclas_jax.training.examples import Batch
from sloclas_jax.training.symmetries import Symmetries
from sloclas_jax.training.tapes import PEAK, Paths, Tape

# The share of clips that get each change, and its range.
_CROPPED, _KEPT_SHARE = 0.4, (0.05, 1.0)
_TURNED = 0.5
_ECHOING, _ECHOES, _ECHO_S, _ECHO_GAIN = 0.3, 3, (0.002, 0.06), (0.1, 0.6)
_NOISY, _SNR_DB = 0.7, (1.0, 20.0)
_NARROWED, _CENTRE_HZ, _LEAST_WIDTH_HZ, _SKIRT_DB = 0.2, (100.0, 3000.0), 150.0, (-30.0, -12.0)
_MISMATCHED, _MISMATCH_DB, _MISMATCH_S = 0.3, 1.0, 1e-6
_BAND_LIMITED, _LOWEST_LIMIT_HZ = 0.2, 7000.0
_BLENDED = 0.7
# Every clip's mel spectrogram is transposed, stretched and tilted by up to this much.
_PITCH_OCTAVES, _STRETCH, _TILT_DB = 0.2, 0.15, 4.0


class Surroundings(NamedTuple):
    """`noises` are loops of unit power, as `(noises, channels, rows, hop)`."""

    noises: Any
    symmetries: Symmetries


def _crop(dice: Dice, tape: Tape, energy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Where each clip now starts, and its length. A crop holds some of the sound."""
    hop, counts = tape.settings.hop, (tape.members.sum(axis=1) - 1).clip(1)
    last_rows = tape.batch.features[tape.first_rows + counts - 1].any(axis=1)
    whole = counts * hop - last_rows[:, ::-1].argmax(axis=1)
    shares = jnp.cumsum(tape.members * energy, axis=1)
    loud = (shares < dice.uniform()[:, None] * shares[:, -1:]).sum(axis=1) - tape.first_rows
    kept = whole * jnp.where(dice.chance(_CROPPED), dice.uniform(*_KEPT_SHARE), 1)
    kept = kept.clip(hop, whole)
    start = (loud * hop - dice.uniform() * (kept - hop)).clip(0, whole - kept)
    # Every clip also slips a little against the grid of segments.
    slip = dice.uniform() * kept.clip(max=hop) / 4
    return (start + slip).astype(int), (kept - slip).astype(int)


def narrow(dice: Dice, batch: Batch, settings: FeatureSettings, enabled: Any) -> Batch:
    """Leaves some clips little but one band. A hum or a tone in broad noise is the hardest sound
    to place, and a corpus has few. Only a run of rows is filtered, which keeps it cheap.
    """
    tape, (rows, _, hop) = Tape(batch, settings), batch.features.shape
    count, size = max(int(_NARROWED * rows), 1), 1 << (hop + hop // 16 - 1).bit_length()
    first = dice.index(rows - count + 1)[0]
    chosen = first + jnp.arange(count)
    inside = (tape.first_rows >= first) & (
        tape.first_rows + tape.members.sum(axis=1) <= first + count
    )

    centre_hz = jnp.exp(dice.uniform(*np.log(_CENTRE_HZ), 1))
    offsets = np.fft.rfftfreq(size, 1 / settings.sample_rate) - centre_hz
    bump = jnp.exp(-0.5 * (offsets / jnp.maximum(_LEAST_WIDTH_HZ, centre_hz / 5)) ** 2)
    gains = jnp.maximum(bump, 10 ** (dice.uniform(*_SKIRT_DB, 1) / 20))[tape.clips[chosen], None]

    # The next row's start, and then the last one's end, make the circular convolution a plain one.
    before, own, after = (batch.features[chosen + step] for step in (-1, 0, 1))
    margin = (size - hop) // 2
    around = jnp.concatenate([own, after[..., :margin], before[..., hop - margin :]], axis=-1)
    filtered = jnp.fft.irfft(jnp.fft.rfft(around.astype(float), size) * gains)[..., :hop]
    kept = (own == 0) | ~(enabled & inside)[tape.clips[chosen], None, None]
    own = jnp.where(kept, own, jnp.rint(filtered).clip(-PEAK, PEAK).astype(own.dtype))
    return batch._replace(
        features=jax.lax.dynamic_update_slice_in_dim(batch.features, own, first, 0)
    )


def disturb(
    dice: Dice, batch: Batch, surroundings: Surroundings, kernel: Kernel, settings: FeatureSettings
) -> Batch:
    """The features of clips cropped and turned, with echoes, noise and unequal microphones."""
    tape, rate, channels = Tape(batch, settings), settings.sample_rate, batch.features.shape[1]
    energy = jnp.square(batch.features[:, 0, ::7] / PEAK).mean(axis=1)
    start, length = _crop(dice, tape, energy)
    pick = dice.index(len(surroundings.symmetries.orders)) * dice.chance(_TURNED)
    order, sign, turn_deg = (part[pick] for part in surroundings.symmetries)

    # A little of the path one sample longer delays a microphone by a fraction of a sample.
    unequal = dice.chance(_MISMATCHED, 1, 1)
    lag = unequal * dice.uniform(0, 2 * _MISMATCH_S, 1, channels) * rate
    trim = 10 ** (unequal * dice.uniform(-_MISMATCH_DB, _MISMATCH_DB, 1, channels) / 20)
    # An echo reaches each microphone at a time of its own, and so comes from somewhere else.
    echo = dice.uniform(*_ECHO_S, _ECHOES, 1) * rate
    echo += dice.uniform(-0.5, 0.5, _ECHOES, channels) * settings.max_lag
    strength = dice.chance(_ECHOING, 1, 1) * dice.uniform(*_ECHO_GAIN, _ECHOES, 1)
    one = jnp.ones_like(lag)
    delays = jnp.concatenate([0 * one, one, echo], axis=1).astype(int)
    gains = jnp.concatenate([1 - lag, lag, strength * one], axis=1)
    paths = [tape.paths(order[:, None], start[:, None, None] - delays, trim * gains)]

    count, _, rows, hop = surroundings.noises.shape
    loop = tape.by_row(dice.index(count)[:, None, None] * channels + order[:, None]) * rows
    loop += (dice.index(rows)[tape.clips] + tape.places) % rows
    power = tape.members @ energy / (tape.members.sum(axis=1) - 1).clip(1)
    # Low SNRs teach the most, so they come up the most.
    snr_db = _SNR_DB[0] + dice.uniform() ** 2 * (_SNR_DB[1] - _SNR_DB[0])
    loudness = dice.chance(_NOISY) * jnp.sqrt(power) * 10 ** (-snr_db / 20)
    paths.insert(
        0,
        Paths(surroundings.noises.ravel(), loop * hop, tape.by_row(trim * loudness[:, None, None])),
    )
    heard = tape.listen(kernel, paths, length)
    return heard._replace(azimuth_deg=(sign * batch.azimuth_deg + turn_deg) % 360)


def _vary_mel(
    dice: Dice, mel: jax.Array, batch: Batch, class_count: int, centres_hz: np.ndarray, blend: Any
) -> tuple[jax.Array, jax.Array]:
    """Stretches, transposes and tilts each clip, and blends in another; with the class shares."""
    rows, slots = len(mel), len(batch.real)
    members = batch.owners == jnp.arange(slots)[:, None]
    clips = batch.owners.clip(max=slots - 1)
    first = members.argmax(axis=1) * FRAMES_PER_SEGMENT
    frames = mel[:, 4:-4].reshape(rows * FRAMES_PER_SEGMENT, -1)
    power = frames.sum(axis=-1).reshape(rows, -1)
    counts = (members @ (power > 0).sum(axis=1)).clip(1)
    means = members @ power.sum(axis=1) / counts + 1e-20

    bands = np.arange(len(centres_hz))
    shifted_hz = centres_hz * 2 ** dice.uniform(-_PITCH_OCTAVES, _PITCH_OCTAVES, 1)
    warp = (1 - abs(jnp.interp(shifted_hz, centres_hz, bands)[:, None] - bands[:, None])).clip(0)
    orders = np.arange(1, 7)
    waves = np.cos(np.outer(orders, np.linspace(0, np.pi, len(bands)))) / orders[:, None]
    tilt = 10 ** (dice.uniform(0, _TILT_DB, 1) * dice.uniform(-1.4, 1.4, len(orders)) @ waves / 10)
    speed = jnp.exp(dice.uniform(-_STRETCH, _STRETCH))

    times = (jnp.arange(rows) * FRAMES_PER_SEGMENT - first[clips])[:, None] + np.arange(-4, 12)
    times = jnp.rint(times * speed[clips, None]).astype(int)
    inside = (times >= 0) & (times < counts[clips, None])

    def take(sources: jax.Array) -> jax.Array:
        source = sources[clips, None]
        taken = frames[first[source] + times % counts[source]] / means[source][..., None]
        return taken @ (warp * tilt[:, None])[source[:, 0]]

    partner = dice.index(batch.real.sum())
    share = jnp.where(dice.chance(_BLENDED) & blend, dice.uniform(), 1)
    own = share[clips, None, None]
    mixed = own**2 * take(jnp.arange(slots)) + (1 - own) ** 2 * take(partner)
    labels = jax.nn.one_hot(batch.class_index, class_count)
    return inside[..., None] * mixed, share[:, None] * labels + (1 - share[:, None]) * labels[
        partner
    ]


def vary_looks(
    dice: Dice, batch: Batch, class_count: int, settings: FeatureSettings, *, blend: Any
) -> Batch:
    """What is cheaper to do to the features than to the audio. Some clips lose their top band."""
    looks: Looks = batch.features
    mel, shares = looks.mel, None
    if class_count:
        mel, shares = _vary_mel(dice, mel, batch, class_count, mel_centres_hz(settings), blend)
    clips = batch.owners.clip(max=len(batch.real) - 1)
    # Half of the limits lie near 8 kHz, since so much audio was once at 16 kHz.
    limit_hz = _LOWEST_LIMIT_HZ + dice.uniform() * jnp.where(dice.chance(0.5), 1000, 9000)
    limit_hz = jnp.where(dice.chance(_BAND_LIMITED), limit_hz, jnp.inf)[clips, None, None]
    remnant = 10 ** -dice.uniform(2, 10)[clips, None, None]
    lost = grid_of(settings).centres_hz > limit_hz
    channels = round(looks.plain.shape[1] ** 0.5)
    incoherent = ~lost | (np.arange(channels**2) < channels)[:, None]
    looks = Looks(
        looks.plain * incoherent * jnp.where(lost, remnant, 1),
        looks.onset * ~lost,
        mel * jnp.where(mel_centres_hz(settings) > limit_hz, remnant, 1),
    )
    return batch._replace(features=looks, class_shares=shares)
