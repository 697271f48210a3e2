"""The SLoClas download, zipped or unpacked, at any depth and with any zero padding."""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from sloclas_jax.audio import reading
from sloclas_jax.audio.samples import Audio
from sloclas_jax.corpus.clips import Clip, Corpus, digest_of, file_states
from sloclas_jax.errors import InputError, require
from sloclas_jax.settings import MAX_CLIP_S

ARCHIVE = "SoClas_database.zip"
CLIPS_FOLDER, _NOISE_FOLDER = "segmented_sound", "unsegmented_noise"
_MAX_MEMBER_BYTES = 10**9
_CLIP_FOLDER = re.compile(r"class0*(\d+)_(\d+)", re.IGNORECASE)
_NOISE_FILE = re.compile(r"(\d+)_?deg", re.IGNORECASE)


def class_name(number: int) -> str:
    """The download's own name. That the numbers follow the paper's list is unconfirmed."""
    return f"class{number:02d}"


def _longest_s(path: str) -> float:
    return math.inf if _NOISE_FOLDER in path.lower() else MAX_CLIP_S


def open_sloclas(location: Path) -> Corpus | None:
    """The corpus in a zip, an unpacked tree, or a folder that holds either. None if neither."""
    if location.is_file():
        return _open_zip(location)
    paths = [path.relative_to(location).as_posix() for path in reading.find_audio(location)]
    corpus = _assemble(
        location,
        paths,
        read=lambda path: reading.read_audio(location / path, _longest_s(path)),
        states=lambda used: file_states(location / path for path in used),
    )
    if corpus is None and (location / ARCHIVE).is_file():
        return _open_zip(location / ARCHIVE)
    return corpus


def _open_zip(location: Path) -> Corpus | None:
    try:
        archive = zipfile.ZipFile(location)
    except zipfile.BadZipFile as error:
        raise InputError(f"{location}: not a whole zip file: {error}") from error

    def read(path: str) -> Audio:
        try:
            size = archive.getinfo(path).file_size
            require(
                size <= _MAX_MEMBER_BYTES,
                f"{location}/{path}: unpacks to {size / 1e9:.1f} GB; unzip the archive",
            )
            return reading.decode(
                io.BytesIO(archive.read(path)), f"{location}/{path}", _longest_s(path)
            )
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"{location}/{path}: cannot be unpacked: {error}") from error

    paths = [
        name
        for name in archive.namelist()
        if reading.is_audio(name) and not any(map(reading.is_hidden, PurePosixPath(name).parts))
    ]
    return _assemble(location, paths, read, lambda used: [archive.getinfo(p).CRC for p in used])


def _natural_order(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]


def _assemble(
    location: Path,
    paths: Iterable[str],
    read: Callable[[str], Audio],
    states: Callable[[Iterable[str]], object],
) -> Corpus | None:
    clips, noise, roots = [], [], set()
    for path in sorted(paths, key=_natural_order):
        parts = [location.name.lower(), *PurePosixPath(path.lower()).parts]
        if CLIPS_FOLDER in parts:
            roots.add(tuple(parts[: parts.index(CLIPS_FOLDER)]))
            clips.append(_label_clip(location, path))
        elif _NOISE_FOLDER in parts:
            angle = _NOISE_FILE.search(parts[-1])
            if not angle:
                raise InputError(f"{location}/{path}: expected a name like 90_Deg.wav")
            noise.append(Clip(path, float(angle[1]) % 360))
    if not clips:
        return None
    require(len(roots) == 1, f"{location}: holds {len(roots)} copies of SLoClas; point at one")
    return Corpus(
        name=str(location),
        clips=clips,
        read=read,
        stamp=lambda: digest_of(clips, noise, states(clip.path for clip in clips + noise)),
        noise=noise,
        is_sloclas=True,
    )


def _label_clip(location: Path, path: str) -> Clip:
    for folder in PurePosixPath(path).parent.parts:
        if match := _CLIP_FOLDER.fullmatch(folder):
            require(int(match[2]) <= 360, f"{location}/{path}: {match[2]} is not an azimuth")
            return Clip(path, float(match[2]) % 360, class_name(int(match[1])))
    raise InputError(f"{location}/{path}: not in a folder named like class01_90, so has no label")
