"""What `record` does: guides a person from position to position, and captures a take at each."""

import collections
import contextlib
import dataclasses
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from sloclas_jax import files
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.audio.reading import find_audio
from sloclas_jax.corpus.campaign import playback, takes
from sloclas_jax.corpus.clips import digest_of, digest_of_samples
from sloclas_jax.corpus.folder import ARRAY
from sloclas_jax.corpus.sounds import find_sounds
from sloclas_jax.errors import InputError, require
from sloclas_jax.geometry import MicArray
from sloclas_jax.live import devices
from sloclas_jax.live.meters import CLIPPING, levels_db
from sloclas_jax.live.server import Board
from sloclas_jax.settings import RecordSettings

# Capture goes on this long after the playback ends, for a wireless loudspeaker's delay.
_TAIL_S = 1.0
_SHOWN_PIECES, _JUDGED_STATES = 10, 10
_SILENT_DB, _DEAD_DB = -99.0, 35.0
# By this many states the sweep has played, and should have raised the level by this much.
_SWEEP_STATES, _HEARD_DB = 65, 10.0
_MAX_WAV_BYTES = 2**32 - 2**20


def _done(folder: Path) -> set[float]:
    """The azimuths that have a take."""
    if not ((folder / takes.TAKES).is_dir() and find_audio(folder / takes.TAKES)):
        return set()
    return {take.azimuth_deg for take in takes.find_takes(folder)}


def prepare(
    folder: Path, settings: RecordSettings, array: MicArray | None, channels: tuple[int, ...] | None
) -> playback.Playback | None:
    """Starts a campaign in a claimed folder, or checks that it holds this very one."""
    played = None
    if not settings.person:
        sounds = find_sounds(Path(settings.sounds)) if settings.sounds else []
        named = [bool(sound.class_name) for sound in sounds]
        require(
            all(named) or not any(named),
            f"{settings.sounds}: some sounds have a class, and some none",
        )
        played = playback.compose(sounds, longest_s=settings.longest_s, gap_s=settings.gap_s)
    stamp = played and digest_of(played.cues, digest_of_samples(played.audio.samples))
    wiring = {
        "array": array and digest_of(array.to_json()),
        "channels": channels and list(channels),
    }
    if saved := takes.read_plan(folder):
        require(
            saved.get("playback") == stamp,
            f"{folder}: was begun with other sounds or settings; give those, or another --out",
        )
        changed = [name for name in wiring if saved.get(name) != wiring[name]]
        require(
            not (changed and _done(folder)),
            f"{folder}: its takes were made with another --{' and --'.join(changed)}",
        )
    else:
        require(
            files.is_empty(folder), f"{folder}: holds files, but no campaign; choose another --out"
        )
    files.write_json(
        folder / takes.PLAN, {"format_version": takes.FORMAT_VERSION, "playback": stamp, **wiring}
    )
    if played and not (folder / playback.CUES).exists():
        playback.save(played, folder)
    if array:
        files.write_json(folder / ARRAY, array.to_json())
    (folder / takes.TAKES).mkdir(exist_ok=True)
    return played


@dataclasses.dataclass
class Guide:
    """Shows where to stand, and what the microphones hear. `channels` are their numbers."""

    board: Board
    capture: devices.Capture
    channels: tuple[int, ...]
    array: MicArray | None
    azimuth_deg: float = 0.0
    title: str = ""
    warnings: list[str] = dataclasses.field(default_factory=list)

    def show(self, detail: str, levels: list[float] | None = None) -> None:
        self.board.post(
            {
                "guide": {"azimuth_deg": self.azimuth_deg, "title": self.title, "detail": detail},
                "head": bool(self.array and self.array.is_head),
                "positions_m": self.array and self.array.positions_m,
                "levels_db": levels or [],
                "overruns": self.capture.overruns,
                "warning": " ".join(self.warnings),
            }
        )

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
            print(f"warning: {warning}", file=sys.stderr, flush=True)

    def check(self, samples: np.ndarray, recent_db: Any) -> None:
        for channel in np.compress(np.abs(samples).max(axis=0) >= CLIPPING, self.channels):
            self.warn(f"Channel {channel} is clipping; turn the gain or the volume down.")
        if len(recent_db) == _JUDGED_STATES:
            loudest_db = np.max(recent_db, axis=0)
            dead = loudest_db < max(
                np.sort(loudest_db)[len(loudest_db) // 2] - _DEAD_DB, _SILENT_DB
            )
            # Until there is a sound, a digital input may be silent on every channel.
            for channel in np.compress(dead & ~dead.all(), self.channels):
                self.warn(f"Channel {channel} is dead.")


def _capture(
    path: Path, guide: Guide, played: playback.Playback | None, settings: RecordSettings
) -> None:
    capture, rate = guide.capture, guide.capture.sample_rate
    length_s = (
        len(played.audio.samples) / played.audio.sample_rate + _TAIL_S
        if played
        else settings.take_s
    )
    form = "RF64" if 3 * (length_s + 60) * rate * len(guide.channels) > _MAX_WAV_BYTES else "WAV"
    recent_db: collections.deque[list[float]] = collections.deque(maxlen=_JUDGED_STATES)
    overruns, shown, course_db, left_s = capture.overruns, [], list[float](), length_s
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(files.atomic_path(path))
        file = stack.enter_context(
            soundfile.SoundFile(scratch, "w", rate, len(guide.channels), "PCM_24", format=form)
        )
        pieces, speaker = stack.enter_context(contextlib.closing(capture.blocks(0))), None
        for piece in pieces:
            # Only now is the microphone surely open.
            if played and not speaker:
                speaker = stack.enter_context(devices.playing(played.audio, settings.speaker))
            shown.append(piece[:, guide.channels])
            file.write(shown[-1].clip(-1, 1))
            left_s = max(left_s - len(piece) / rate, _TAIL_S if speaker and speaker.active else 0)
            if len(shown) == _SHOWN_PIECES:
                samples, shown = np.concatenate(shown), []
                recent_db.append(levels_db(samples))
                course_db.append(max(recent_db[-1]))
                if played and len(course_db) == _SWEEP_STATES and np.ptp(course_db[1:]) < _HEARD_DB:
                    guide.warn("The sweep was not heard; check --speaker and its volume.")
                guide.check(samples, recent_db)
                doing = "Recording. Keep quiet" if played else "Make some noise, with pauses"
                guide.show(f"{doing}: {left_s:.0f} s to go", recent_db[-1])
            if not left_s:
                break
        require(
            max(course_db) > _SILENT_DB,
            f"{capture.name}: gave only silence, so the take was not kept",
        )
        require(not path.exists(), f"{path}: appeared during the take, and is left as it is")
    if capture.overruns > overruns:
        guide.warn("Sound was lost in an overrun.")


def _wait_for_move(guide: Guide, settings: RecordSettings) -> None:
    ask = f"{'Stand' if settings.person else 'Put the loudspeaker'} at {guide.azimuth_deg:g}°"
    if settings.move_s is None:
        guide.show(f"{ask}, and press Enter in the terminal")
        print(f"{guide.title}. {ask}, and press Enter.", flush=True)
        if not sys.stdin.readline():
            raise InputError("standard input ended; give --move_s to go on without Enter")
        return
    print(f"{guide.title}. {ask} within {settings.move_s:g} s.", flush=True)
    due = time.monotonic() + settings.move_s
    while (left_s := due - time.monotonic()) > 0:
        guide.show(f"{ask}: starting in {left_s:.0f} s")
        time.sleep(min(left_s, 0.25))


def record(
    folder: Path,
    played: playback.Playback | None,
    settings: RecordSettings,
    capture: devices.Capture,
    rule: ChannelRule,
    board: Board,
) -> int:
    """Records the positions that have no take yet, and gives their number."""
    channels = rule.choose(capture.channels, capture.name)
    # A take holds the ears as they came. Whoever reads it swaps them, by the array beside it.
    guide = Guide(
        board,
        capture,
        channels[::-1] if rule.array and rule.array.swapped else channels,
        rule.array,
    )
    done = _done(folder)
    waiting = [(n, at) for n, at in enumerate(settings.positions_deg, start=1) if at not in done]
    for number, guide.azimuth_deg in waiting:
        guide.title = f"Position {number} of {len(settings.positions_deg)}"
        _wait_for_move(guide, settings)
        guide.warnings, path = [], takes.take_path(folder, guide.azimuth_deg)
        _capture(path, guide, played, settings)
        again = " To take it again, delete it and repeat this command." if guide.warnings else ""
        print(f"Saved {path}.{again}", flush=True)
    return len(waiting)
