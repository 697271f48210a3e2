"""A campaign's folder: what was planned, and the takes, each named for its azimuth."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sloclas_jax import files
from sloclas_jax.audio import reading
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.audio.health import Checkup
from sloclas_jax.audio.samples import Audio
from sloclas_jax.corpus.clips import digest_of, file_states
from sloclas_jax.corpus.folder import ARRAY, LABELS, read_labels, start_rendering
from sloclas_jax.errors import InputError, require
from sloclas_jax.geometry import MicArray, array_of_channels, load_array

FORMAT_VERSION = 1
PLAN, TAKES = "campaign.json", "takes"
# A name's only number, which says that it is in degrees. `take_3` or `ZOOM0045` is no azimuth.
_NUMBER = r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?"
_IN_DEGREES = re.compile(rf"\D*?({_NUMBER})[ _-]?(?:deg(?:rees?)?(?![^\W_])|°)\D*", re.IGNORECASE)


class Take(NamedTuple):
    path: Path
    azimuth_deg: float
    class_name: str | None = None


def take_path(folder: Path, azimuth_deg: float) -> Path:
    return folder / TAKES / f"{azimuth_deg:03g}_deg.wav"


def read_plan(folder: Path) -> dict[str, Any]:
    """Empty where the folder is not of our making."""
    if not (folder / PLAN).exists():
        return {}
    plan = files.read_json(folder / PLAN)
    files.require_format(plan, FORMAT_VERSION, folder / PLAN)
    return plan


def _named_azimuth(path: Path) -> float:
    name = path.stem.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    # A bare number will do, unless it could be a recorder's counter.
    bare = re.fullmatch(f"({_NUMBER})", name)
    found = bare if bare and float(name) % 2.5 == 0 else _IN_DEGREES.fullmatch(name)
    if not found or abs(float(found[1])) > 360:
        raise InputError(
            f"{path}: its name gives no sure azimuth; name it like 90_deg.wav, or list the takes"
            f" in a {LABELS} beside it"
        )
    return float(found[1]) % 360


def start_output(out: Path, found: list[Take], record: str, recipe: dict[str, Any]) -> None:
    """Checks that a claimed folder is new, or holds what the same takes and recipe gave."""
    require(
        not out.resolve().is_relative_to(found[0].path.parent.resolve()),
        f"{out}: lies among the takes; choose another --out",
    )
    stamp = digest_of([take[1:] for take in found], file_states(take.path for take in found))
    start_rendering(out, record, {**recipe, "takes": stamp})


def find_takes(folder: Path) -> list[Take]:
    """Those in the folder's `takes`, or else in the folder itself."""
    require(folder.is_dir(), f"{folder}: no such folder")
    require(
        not (folder.resolve().parent / PLAN).exists(),
        f"{folder}: is part of a campaign; give its parent",
    )
    place = folder / TAKES if read_plan(folder) or (folder / TAKES).is_dir() else folder
    if (place / LABELS).exists():
        return [
            Take(place / c.path, c.azimuth_deg, c.class_name) for c in read_labels(place / LABELS)
        ]
    paths = reading.find_audio(place) if place.is_dir() else []
    require(paths, f"{place}: holds no takes")
    return [Take(path, _named_azimuth(path)) for path in paths]


class Reader:
    """Reads takes as the microphones' channels. `array` is theirs, if it is known."""

    def __init__(self, folder: Path, array: str | None, channels: tuple[int, ...] | None) -> None:
        self._beside = load_array(folder / ARRAY) if (folder / ARRAY).exists() else None
        self._given, self._channels = load_array(array) if array else None, channels
        self.array: MicArray | None = self._given or self._beside
        self._needed: int | None = None

    def read(self, take: Take) -> tuple[Audio, list[str]]:
        """All that can be decoded, since a recorder may have died; and what is wrong with it."""
        with reading.open_file(take.path) as stream, reading.open_audio(stream, take.path) as file:
            self.array = self._given or array_of_channels(
                self._beside, self._channels, file.channels
            )
            chosen = ChannelRule(self._channels, self.array, self._needed).choose(
                file.channels, take.path
            )
            if self.array and self.array.swapped:
                chosen = chosen[::-1]  # They stay as they came, and the array goes on saying so.
            checkup = Checkup(file.sample_rate, chosen)
            blocks = list(
                checkup.mend(
                    block[:, chosen]
                    for block in file.blocks(reading.BLOCK_SAMPLES // file.channels)
                )
            )
        require(blocks, f"{take.path}: holds no samples")
        self._needed = len(chosen)
        faults = [fault for fault in (file.damage, checkup.damage, *checkup.notes) if fault]
        return Audio(np.concatenate(blocks), file.sample_rate), faults
