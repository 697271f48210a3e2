"""Finding each cue in a take, which starts at any time and runs on a clock of its own.

Matched filters place the cues that they can. Those that agree on one line, from the playback's time
to the take's, fix the offset and the drift. Where a wireless link or a recorder dropped samples,
the cues that are left make another line.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage

from sloclas_jax.audio.resampling import resample
from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus.campaign.playback import SOUND, Playback

_RATE_HZ, _LOWEST_HZ = 16_000, 100.0
_MAX_DRIFT, _SLACK_S, _ON_LINE_S = 1e-3, 0.05, 0.001
# For each line, this many cues are sought all through the take.
_ANCHORS, _MOST_LINES = 8, 12
# A peak this many deviations high places a cue. A lower one only bears out a place.
_SURE, _PRESENT = 9.0, 5.0
# A cue that cannot be placed, such as a tone, may lean on placed cues at most this many away.
_LEAN = 4
# The direct sound is the first arrival with this share of the strongest, at most this much before.
_DIRECT_SHARE, _DIRECT_S = 0.5, 0.04


class Line(NamedTuple):
    """A time in the playback is `offset_s + (1 + drift) * time` in the take."""

    offset_s: float
    drift: float

    def __call__(self, time_s: float) -> float:
        return self.offset_s + (1 + self.drift) * time_s


def _envelope(signal: np.ndarray) -> np.ndarray:
    frames = signal[: len(signal) // 320 * 320].reshape(-1, 320)
    return frames.var(axis=1) + 1e-20


def _liveliest(audio: Audio) -> np.ndarray:
    """The channel whose sounds stand out most from its silences."""
    second = audio.sample_rate // 50
    count = len(audio.samples) // second
    frames = as_float(audio.samples[: count * second].reshape(count, second, -1)[:, ::7])
    low, high = np.quantile(frames.var(axis=1), [0.1, 0.9], axis=0) if count else (np.ones(1),) * 2
    channel = np.argmax(high / (low + 1e-6 * high.max() + 1e-20))
    return as_float(resample(Audio(audio.samples[:, [channel]], audio.sample_rate), _RATE_HZ)[:, 0])


def _flatten(spectrum: np.ndarray) -> np.ndarray:
    """Evens out the level over frequency, without raising the bands that hold nothing."""
    level = np.abs(spectrum)
    flat = spectrum / (level + 0.1 * level.mean() + 1e-20)
    flat[: int(len(flat) * 2 * _LOWEST_HZ / _RATE_HZ)] = 0
    return flat


def _match(stretch: np.ndarray, cue: np.ndarray) -> np.ndarray:
    """The phase transform's correlation at each start in the stretch, in deviations."""
    size = scipy.fft.next_fast_len(len(stretch) + len(cue), real=True)
    cross = _flatten(scipy.fft.rfft(stretch, size)) * _flatten(scipy.fft.rfft(cue, size)).conj()
    heights = np.abs(scipy.fft.irfft(cross, size))
    # A tone matches all over, and so has no height above what lies around it.
    around = scipy.ndimage.uniform_filter1d(heights**2, _RATE_HZ // 5, mode="wrap")
    return (heights / np.sqrt(around.clip(0) + 0.1 * around.mean() + 1e-30))[: len(stretch)]


class Aligner:
    def __init__(self, playback: Playback) -> None:
        rate = playback.audio.sample_rate
        self.cues = playback.cues
        self._sounds = [
            resample(Audio(playback.samples_of(cue)[:, None], rate), _RATE_HZ)[:, 0]
            for cue in self.cues
        ]
        self._starts_s = np.array([cue.start_s for cue in self.cues])
        # Under drift, a match tells the offset at the time when the cue's treble is heard.
        treble = (np.diff(sound) ** 2 + 1e-20 for sound in self._sounds)
        self._telling_s = self._starts_s + [
            np.average(np.arange(len(t)), weights=t) / _RATE_HZ for t in treble
        ]

    def align(self, audio: Audio) -> dict[int, Line]:
        """By its number, each cue that is in the take whole, and the line that it lies on."""
        duration_s = len(audio.samples) / audio.sample_rate
        if duration_s < 1:
            return {}
        take, heights = _liveliest(audio), dict[Line, np.ndarray]()
        while len(heights) < _MOST_LINES:
            left = np.flatnonzero(
                np.max([np.zeros(len(self.cues)), *heights.values()], axis=0) <= _SURE
            )
            found = next(self._attempts(take, left.tolist()), None) if len(left) else None
            if not found:
                break
            heights[found[0]] = found[1]
        envelope = _envelope(take)
        floor = np.quantile(envelope, 0.1)

        def is_sounding(number: int, line: Line) -> bool:
            start, stop = (max(round(50 * line(s)), 0) for s in self.cues[number][1:3])
            return bool(envelope[start : stop + 1].max(initial=0) > 4 * floor)

        return {
            number: line
            for number, line in _assign(heights, is_sounding)
            if line(self.cues[number].start_s) >= 0 and line(self.cues[number].end_s) <= duration_s
        }

    def _attempts(self, take: np.ndarray, numbers: list[int]) -> Iterator[tuple[Line, np.ndarray]]:
        """Lines through a few anchors that place some of these cues, with every cue's match."""
        places = np.linspace(0, len(numbers) - 1, _ANCHORS).astype(int).tolist()
        for place in dict.fromkeys([*places, 1 % len(numbers), 2 % len(numbers)]):
            anchor = numbers[place]
            peaks = _match(take, self._sounds[anchor])
            offset_s = peaks.argmax() / _RATE_HZ - self._starts_s[anchor]
            if peaks.max() > _SURE and (found := self._follow(take, numbers, anchor, offset_s)):
                placed = [number for number in numbers if found[1][number] > _SURE]
                # One sound alone may be another's copy, but a sweep is like nothing else.
                if len(placed) > 1 or any(self.cues[number].kind != SOUND for number in placed):
                    yield found

    def _around(self, take: np.ndarray, number: int, at_s: float, reach_s: float) -> np.ndarray:
        """A cue's match at each start from `reach_s` before a time to as long after."""
        reach, sound = round(reach_s * _RATE_HZ), self._sounds[number]
        start = round(at_s * _RATE_HZ) - reach
        stretch = np.zeros(len(sound) + 2 * reach, np.float32)
        inside = take[max(start, 0) : max(start + len(stretch), 0)]
        stretch[max(-start, 0) :][: len(inside)] = inside
        return _match(stretch, sound)[: 2 * reach + 1]

    def _follow(
        self, take: np.ndarray, numbers: Sequence[int], anchor: int, offset_s: float
    ) -> tuple[Line, np.ndarray] | None:
        starts_s, telling_s, peaks_s = self._starts_s, self._telling_s, {}
        for number in numbers:
            reach_s = _SLACK_S + _MAX_DRIFT * abs(starts_s[number] - starts_s[anchor])
            heights = self._around(take, number, starts_s[number] + offset_s, reach_s)
            if heights.max() > _SURE:
                peaks_s[number] = offset_s - reach_s + heights.argmax() / _RATE_HZ
        if not peaks_s:
            return None
        line = _fit_line(telling_s[list(peaks_s)], np.array(list(peaks_s.values())))
        places_s = starts_s + line.offset_s + line.drift * telling_s
        matches = np.array([self._around(take, *each, _DIRECT_S) for each in enumerate(places_s)])
        middle, near = round(_DIRECT_S * _RATE_HZ), round(_ON_LINE_S * _RATE_HZ)
        heights = matches[:, middle - near : middle + near + 1].max(axis=1)
        if heights.max() <= _SURE:
            return None
        # The strongest arrival may be an echo. All the cues together show what came before it.
        arrivals = np.mean(matches[heights > _SURE, : middle + near] ** 2, axis=0) - 1
        early = np.argmax(arrivals >= _DIRECT_SHARE**2 * arrivals.max()) - middle
        return line._replace(offset_s=line.offset_s + float(early) / _RATE_HZ), heights


def _assign(
    heights: dict[Line, np.ndarray], is_sounding: Callable[[int, Line], bool]
) -> Iterator[tuple[int, Line]]:
    """Each cue's line, where the placed cues around it agree on one.

    At a change of line, samples were lost somewhere from the cue before to the cue after.
    """
    if not heights:
        return
    lines, table = list(heights), np.array(list(heights.values()))
    best, placed = table.argmax(axis=0), np.flatnonzero(table.max(axis=0) > _SURE)
    for number in range(table.shape[1]):
        neighbours = [*placed[placed < number][-1:], *placed[placed > number][:1]]
        choices = set(best[[*neighbours, *placed[placed == number]]].tolist())
        if len(choices) != 1:
            continue
        (choice,) = choices
        near = sum(abs(other - number) <= _LEAN for other in neighbours)
        borne_out = near == 2 or (near == 1 and table[choice, number] > _PRESENT)
        if number in placed or (borne_out and is_sounding(number, lines[choice])):
            yield number, lines[choice]


def _fit_line(time_s: np.ndarray, offsets_s: np.ndarray) -> Line:
    """Through the most points that any two of them bring into line."""
    best = np.arange(len(time_s)) == 0
    for first, second in np.random.default_rng(0).integers(len(time_s), size=(200, 2)):
        drift = (offsets_s[second] - offsets_s[first]) / (time_s[second] - time_s[first] + 1e-9)
        misses_s = np.abs(offsets_s - offsets_s[first] - drift * (time_s - time_s[first]))
        if abs(drift) <= _MAX_DRIFT and np.sum(misses_s < _ON_LINE_S / 2) > best.sum():
            best = misses_s < _ON_LINE_S / 2
    if best.sum() < 2:
        return Line(float(offsets_s[best][0]), 0.0)
    drift, offset_s = np.polyfit(time_s[best], offsets_s[best], 1)
    return Line(float(offset_s), float(drift))
