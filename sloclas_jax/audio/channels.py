"""Which of a file's channels are the microphones."""

from typing import NamedTuple

from sloclas_jax.errors import require
from sloclas_jax.geometry import MAX_MICROPHONES, MicArray


class Layout(NamedTuple):
    """In a file with this many channels, these are the microphones."""

    file_channels: int
    microphones: tuple[int, ...]


class ChannelRule(NamedTuple):
    """What is known of the microphones. Anything may be unknown."""

    asked: tuple[int, ...] | None = None
    array: MicArray | None = None
    needed: int | None = None
    layout: Layout | None = None

    def choose(self, file_channels: int, where: object) -> tuple[int, ...]:
        """Those asked for, the run's, the preset's, or all. A mismatch is refused."""
        known = self.array and self.array.microphones_in(file_channels)
        if self.layout and self.layout.file_channels == file_channels:
            known = self.layout.microphones
        chosen = self.asked or known or tuple(range(file_channels))
        require(
            all(0 <= channel < file_channels for channel in chosen),
            f"{where}: has channels 0 to {file_channels - 1}, but --channels asks for"
            f" {','.join(map(str, chosen))}",
        )
        require(len(set(chosen)) == len(chosen), "--channels names a channel twice")
        needed = self.needed or (len(self.array) if self.array else None)
        have = (
            f"--channels picks {len(chosen)}" if self.asked else f"has {file_channels} channel(s)"
        )
        require(
            needed in (None, len(chosen)),
            f"{where}: {have}, but {needed} are needed; pick the microphones with --channels",
        )
        require(
            2 <= len(chosen) <= MAX_MICROPHONES,
            f"{where}: {have}, but direction needs 2 to {MAX_MICROPHONES} microphones",
        )
        return chosen[::-1] if self.array and self.array.swapped else chosen
