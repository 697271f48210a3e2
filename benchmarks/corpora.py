"""`simulate` beside a plain loop, and `tfds build` beside reading and writing alone."""

import contextlib
import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import scipy.signal
import soundfile
from array_record.python.array_record_module import ArrayRecordWriter

from benchmarks import timing
from benchmarks.commands import quietly
from sloclas_jax.corpus import builder
from sloclas_jax.geometry import PRESETS, unit_vectors

RATE, SOUNDS, AZIMUTHS, ROOM_M = 48_000, 80, 18, np.array([4, 5, 2.8])
RING_DEG = range(0, 360, 5)


def room_response(azimuth: int) -> np.ndarray:
    centre, (absorption, order) = ROOM_M * [0.52, 0.485, 0.45], pra.inverse_sabine(0.3, ROOM_M)
    room = pra.ShoeBox(ROOM_M, RATE, materials=pra.Material(absorption), max_order=order)
    room.add_source(centre + 1.5 * unit_vectors(azimuth))
    room.add_microphone_array((centre + PRESETS["respeaker_v2"].positions_m).T)
    room.compute_rir()
    taps = min(len(response) for (response,) in room.rir)
    return np.float32([response[:taps] for (response,) in room.rir])


def plain_loop(sounds: Path, out: Path) -> None:
    """It computes each azimuth's response once."""
    out.mkdir()
    random, response = np.random.default_rng(0), functools.cache(room_response)
    for path in sorted(sounds.iterdir()):
        dry = soundfile.read(path, dtype="float32")[0]
        for azimuth in random.choice(RING_DEG, AZIMUTHS, replace=False):
            wet = scipy.signal.fftconvolve(dry[None], response(azimuth), axes=1)[:, : len(dry)]
            wet = wet / wet.std() + random.standard_normal(wet.shape, np.float32) * 10**-1.5
            soundfile.write(out / f"{path.stem}_{azimuth}.wav", 0.025 * wet.T, RATE)


class Clips(builder.CorpusBuilder):
    """The folder builder, in this process, so that importing TensorFlow is left out."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = "none"


def copy_records(corpus: Path, out: Path) -> None:
    writer = ArrayRecordWriter(str(out), "group_size:1")
    for path in sorted(corpus.rglob("*.wav")):
        writer.write(soundfile.read(path, dtype="int16")[0].tobytes())
    writer.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root, random = Path(name), np.random.default_rng(0)
        places = (root / str(number) for number in itertools.count())
        (sounds := root / "sounds").mkdir()
        for number in range(SOUNDS):
            soundfile.write(
                sounds / f"{number}.wav",
                random.normal(0, 0.1, round(RATE * random.uniform(0.4, 1.9))),
                RATE,
            )
        contenders = {
            "sloclas simulate": lambda: quietly(
                "simulate", "--sounds", sounds, "--clip_s=2,2", "--out", next(places)
            ),
            "pyroomacoustics and SciPy": lambda: plain_loop(sounds, next(places)),
            "its room responses alone": lambda: list(map(room_response, RING_DEG)),
        }
        timing.show(f"{SOUNDS * AZIMUTHS} clips", timing.race(contenders, 2), per=1, unit="s")
        config = builder.tfds.download.DownloadConfig(manual_dir=root / "0")
        contenders = {
            "the TFDS builder": lambda: Clips(data_dir=next(places)).download_and_prepare(
                download_config=config
            ),
            "reading and writing alone": lambda: copy_records(root / "0", next(places)),
        }
        with contextlib.redirect_stdout(None):
            timings = timing.race(contenders, 2)
        timing.show("Their dataset", timings, per=1, unit="s")
