"""Sound cards, through PortAudio."""

import contextlib
import queue
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from sloclas_jax.audio.samples import Audio
from sloclas_jax.errors import InputError
from sloclas_jax.live.inputs import PIECE_S
from sloclas_jax.settings import CaptureSettings

# Sound that has waited longer than this is dropped, so that a stall leaves no lasting lag.
_BACKLOG_S = 2.0
# A device that gives nothing for this long is gone.
_PATIENCE_S = 3.0


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise InputError("sound cards need PortAudio: apt install libportaudio2") from error
    return sounddevice


@contextlib.contextmanager
def _explained(device: str | None) -> Iterator[Any]:
    """Gives the device as PortAudio takes it, and turns its errors into ours."""
    try:
        yield int(device) if device and device.isdecimal() else device
    except InputError:
        raise
    except (_sounddevice().PortAudioError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"device {device}: {cause}; see `sloclas live --list_devices`") from error


def list_devices() -> str:
    return str(_sounddevice().query_devices()) or "No sound devices."


class Capture:
    """A sound card as a `Source`. `overruns` counts the times that sound was lost."""

    damage: str | None = None

    def __init__(self, settings: CaptureSettings, channels: tuple[int, ...] | None) -> None:
        """It opens as many channels as were stated, or as are picked from, or as the device has."""
        with _explained(settings.device) as self._device:
            info = _sounddevice().query_devices(self._device, "input")
        self.name: object = f"device {info['name']}"
        self.sample_rate: int = settings.sample_rate or round(info["default_samplerate"])
        self.channels: int = settings.input_channels or (
            max(channels) + 1 if channels else info["max_input_channels"]
        )
        self.overruns = 0

    def blocks(self, frames: int) -> Generator[np.ndarray, None, None]:
        waiting: queue.Queue[np.ndarray] = queue.Queue(round(_BACKLOG_S / PIECE_S))

        def take(samples: np.ndarray, count: int, times: object, status: Any) -> None:
            self.overruns += bool(status.input_overflow)
            if waiting.full():
                self.overruns += 1
                with waiting.mutex:
                    waiting.queue.clear()
            waiting.put_nowait(samples.copy())

        with _explained(str(self._device)):
            size = round(PIECE_S * self.sample_rate)
            stream = _sounddevice().InputStream(
                self.sample_rate, size, self._device, self.channels, "float32", callback=take
            )
            stream.start()
        try:
            while True:
                yield waiting.get(timeout=_PATIENCE_S)
        except queue.Empty:
            raise InputError(f"{self.name}: has stopped giving sound; is it unplugged?") from None
        finally:
            stream.close()


@contextlib.contextmanager
def playing(audio: Audio, device: str | None) -> Iterator[Any]:
    """Plays during the block. The stream that it gives is `active` until the sound ends."""
    sounddevice = _sounddevice()
    with _explained(device) as chosen:
        sounddevice.play(audio.samples, audio.sample_rate, device=chosen)
    try:
        yield sounddevice.get_stream()
    finally:
        sounddevice.stop()
