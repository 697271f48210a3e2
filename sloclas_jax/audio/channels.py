"""Which of a file's channels are the microphones."""

from sloclas_jax.errors import require
from sloclas_jax.geometry import MAX_MICROPHONES, MicArray


def choose_channels(
    file_channels: int,
    *,
    asked: tuple[int, ...] | None,
    array: MicArray | None,
    needed: int | None,
    where: object,
) -> tuple[int, ...]:
    """The channels asked for, or the preset's, or all. A mismatch is refused, never guessed."""
    chosen = asked or (array and array.microphones_in(file_channels)) or tuple(range(file_channels))
    require(
        all(0 <= channel < file_channels for channel in chosen),
        f"{where}: has channels 0 to {file_channels - 1}, but --channels asks for"
        f" {','.join(map(str, chosen))}",
    )
    require(len(set(chosen)) == len(chosen), "--channels names a channel twice")
    needed = needed or (len(array) if array else None)
    have = f"--channels picks {len(chosen)}" if asked else f"has {file_channels} channel(s)"
    require(
        needed in (None, len(chosen)),
        f"{where}: {have}, but {needed} are needed; pick the microphones with --channels",
    )
    require(
        2 <= len(chosen) <= MAX_MICROPHONES,
        f"{where}: {have}, but direction needs 2 to {MAX_MICROPHONES} microphones",
    )
    return chosen
