"""What `responses` does: impulse responses and reverberation time, from the takes' sweeps."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
import soxr

from sloclas_jax import files, parallel
from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus import folder
from sloclas_jax.corpus.campaign import playback, takes
from sloclas_jax.corpus.campaign.alignment import Aligner, Line
from sloclas_jax.corpus.clips import Clip
from sloclas_jax.errors import InputError, require
from sloclas_jax.settings import TakeSettings

RECIPE, SUMMARY = "deconvolution.json", "responses.json"
# Kept before the direct sound, for the ringing of the band's edges.
_BEFORE_S, _LONGEST_S, _SHORTEST_S = 0.03, 2.0, 0.1
# The division gives way where the sweep has this share of the power that it has at its top.
_REGULARISER = 1e-3
_LEAST_DECAY_S = 1.0
_ROUNDS, _FINE, _HIGH_NOTES_S = 3, 256, 1.2
_DECAY_BAND_HZ, _DECAY_DB = (250.0, 4000.0), (-5.0, -25.0)


class Measured(NamedTuple):
    """A take's response, or why it has none."""

    take: takes.Take
    response: Audio | None
    rt60_s: float | None = None
    message: str = ""


def deconvolve(heard: np.ndarray, sweep: np.ndarray) -> np.ndarray:
    """`(samples, channels)`, with time counted as in `heard`."""
    size = scipy.fft.next_fast_len(len(heard) + len(sweep), real=True)
    played = scipy.fft.rfft(sweep.astype(float), size)[:, None]
    power = np.abs(played) ** 2
    inverse = played.conj() / (power + _REGULARISER * np.median(power))
    return scipy.fft.irfft(scipy.fft.rfft(heard, size, axis=0) * inverse, size, axis=0)[
        : len(heard)
    ]


def decay(response: Audio) -> tuple[int, float | None]:
    """Where a response meets the noise, and its RT60 by Schroeder's curve, if that is clear."""
    rate = response.sample_rate
    band_hz = np.minimum(_DECAY_BAND_HZ, 0.45 * rate)
    band = scipy.signal.butter(4, band_hz, "band", fs=rate, output="sos")
    power = np.square(scipy.signal.sosfilt(band, response.samples, axis=0)).mean(axis=1)
    noise, peak = power[-len(power) // 8 :].mean(), int(power.argmax())
    smooth = scipy.ndimage.uniform_filter1d(power, rate // 50)[peak:]
    end = peak + int(np.argmax(smooth <= max(2 * noise, 1e-8 * smooth[0])))
    if smooth[0] < 10**3 * noise or end <= peak:
        return end, None
    left = np.cumsum((power[peak:end] - noise)[::-1])[::-1]
    curve_db = 10 * np.log10(left.clip(1e-30) / left[0])
    used = np.flatnonzero((curve_db <= _DECAY_DB[0]) & (curve_db >= _DECAY_DB[1]))
    if len(used) < 2:
        return end, 0.0
    return end, round(float(-60 / np.polyfit(used / rate, curve_db[used], 1)[0]), 3)


def _response(
    audio: Audio, played: playback.Playback, cue: playback.Cue, line: Line, length_s: float
) -> tuple[np.ndarray, float]:
    """From one sweep, and how many samples early it starts. A take may end before `length_s`."""
    samples, rate = audio
    # The sweep as the recorder's clock counts it.
    sweep = soxr.resample(
        played.samples_of(cue), played.audio.sample_rate, rate * (1 + line.drift), "VHQ"
    )
    start, early = divmod((line(cue.start_s) - _BEFORE_S) * rate, 1)
    heard = as_float(samples[max(int(start), 0) : int(start) + len(sweep) + round(length_s * rate)])
    heard = np.pad(heard, ((max(-int(start), 0), 0), (0, 0)))
    return deconvolve(heard, sweep)[
        : max(len(heard) - len(sweep), round(_SHORTEST_S * rate))
    ], early


def _sharpen(audio: Audio, played: playback.Playback, line: Line) -> Line:
    """The drift at which the first sweep and the last give one response.

    An error of ten parts in a million would bend the phase by a tenth of a radian.
    """
    ends, rate = (played.cues[0], played.cues[-1]), audio.sample_rate
    for _ in range(_ROUNDS):
        (first, early), (last, late) = (
            _response(audio, played, c, line, _SHORTEST_S) for c in ends
        )
        cross = np.fft.rfft(last, len(first), axis=0) * np.fft.rfft(first, axis=0).conj()
        lags = np.fft.fftshift(np.fft.irfft(cross.sum(axis=1), _FINE * len(first)))
        lag_s = ((lags.argmax() - len(lags) // 2) / _FINE + early - late) / rate
        # The sweeps' high notes decide the lag, and those lie towards each other.
        line = line._replace(
            drift=line.drift + lag_s / (ends[1].start_s - ends[0].end_s + _HIGH_NOTES_S)
        )
    return line


def _measure(
    take: takes.Take, reader: takes.Reader, played: playback.Playback, aligner: Aligner
) -> Measured:
    try:
        audio, faults = reader.read(take)
    except InputError as error:
        return Measured(take, None, None, str(error).removeprefix(f"{take.path}: "))
    lines, rate = aligner.align(audio), audio.sample_rate
    if (line := lines.get(0)) is None:
        return Measured(take, None, None, "its sweep is missing, or samples were lost near it")
    if line(played.cues[0].end_s) + _LEAST_DECAY_S > len(audio.samples) / rate:
        return Measured(take, None, None, "it stops before the sweep has died away")
    if played.cues[-1].kind == playback.END and lines.get(len(played.cues) - 1) == line:
        line = _sharpen(audio, played, line)
    response, _ = _response(audio, played, played.cues[0], line, _LONGEST_S)
    end, rt60_s = decay(Audio(response, rate))
    response = response[: max(end, round(_SHORTEST_S * rate))]
    fade = scipy.signal.windows.tukey(len(response), _BEFORE_S * rate / len(response))
    return Measured(
        take, Audio((response * fade[:, None]).astype(np.float32), rate), rt60_s, "; ".join(faults)
    )


def measure_responses(campaign: Path, out: Path, settings: TakeSettings) -> list[Measured]:
    """Writes a folder for `simulate --responses`. An azimuth's first good take counts."""
    require(
        (campaign / playback.CUES).exists(),
        f"{campaign}: has no {playback.CUES}, so no sweep; see `sloclas record`",
    )
    found, played = takes.find_takes(campaign), playback.load(campaign)
    require(
        played.cues[0].kind == playback.SWEEP,
        f"{campaign / playback.CUES}: does not begin with a sweep",
    )
    reader, aligner = takes.Reader(campaign, settings.array, settings.channels), Aligner(played)
    with files.claim_folder(out):
        takes.start_output(out, found, RECIPE, dataclasses.asdict(settings))
        results = list(
            parallel.ordered_map(
                lambda take: _measure(take, reader, played, aligner),
                found,
                threads=min(parallel.core_count(), 4),
            )
        )
        good = {each.take.azimuth_deg: each for each in reversed(results) if each.response}
        require(good, f"no take gave a response. {results[0].take.path}: {results[0].message}")
        clips, rates = [], []
        for azimuth_deg, each in sorted(good.items()):
            assert each.response is not None
            clips.append(Clip(f"{azimuth_deg:03g}_deg.wav", azimuth_deg))
            rates.append(each.response.sample_rate)
            folder.write_wav(out / clips[-1].path, each.response)
        band_hz = (
            2 * playback.SWEEP_BAND_HZ[0],
            min(0.45 * min(rates), 0.9 * playback.SWEEP_BAND_HZ[1]),
        )
        by_azimuth = {f"{azimuth_deg:g}": each.rt60_s for azimuth_deg, each in sorted(good.items())}
        files.write_json(
            out / SUMMARY,
            {"band_hz": band_hz, "rt60_s": median_rt60_s(results), "rt60_s_by_azimuth": by_azimuth},
        )
        folder.write_description(out, clips, reader.array)
    return results


def median_rt60_s(results: list[Measured]) -> float | None:
    known = [each.rt60_s for each in results if each.rt60_s is not None]
    return round(float(np.median(known)), 3) if known else None
