"""From WAV files to a table, on audio with no silence, beside PyTorch and pyroomacoustics."""

import csv
import functools
import tempfile
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import scipy.signal
import soundfile
import torch

from benchmarks import timing, torch_peers
from benchmarks.commands import busy_minute, quick_run, score_afresh
from sloclas_jax.geometry import PRESETS

RATE, LONG_S, SHORT_FILES, SRP_S = 48_000, 600, 1000, 20


def make_inputs(root: Path) -> None:
    """A source that never stops, as one file and as many short ones."""
    random, minute = np.random.default_rng(0), busy_minute(root, hiss=True)
    for name in ("long", "short", "brief"):
        (root / name).mkdir()
    soundfile.write(root / "long/0.wav", np.tile(minute, (LONG_S // 60, 1)), RATE)
    soundfile.write(root / "brief/0.wav", minute[: SRP_S * RATE], RATE)
    for number in range(SHORT_FILES):
        start, length = random.integers(58 * RATE), random.integers(RATE // 2, 3 * RATE // 2)
        soundfile.write(root / f"short/{number}.wav", minute[start : start + length], RATE)


def write_rows(folder: Path, rows: list[tuple]) -> None:
    with (folder.parent / "peer.csv").open("w") as file:
        csv.writer(file).writerows(rows)


@torch.inference_mode()
def pytorch(folder: Path, model: torch.nn.Module, chunk: int) -> None:
    """The features and the network on every segment. It finds no events, and tracks nothing."""
    rows, waiting = [], []

    def flush() -> None:
        direction, classes = model(torch.cat(waiting)[:, None])
        rows.extend(zip(direction.argmax(1).tolist(), classes.argmax(1).tolist(), strict=True))
        waiting.clear()

    for path in sorted(folder.iterdir()):
        for block in soundfile.blocks(path, 256 * torch_peers.HOP, dtype="int16"):
            waiting.append(torch_peers.features(block * np.float32(2**-15), chunk=chunk))
            if sum(map(len, waiting)) >= 256:
                flush()
    if waiting:
        flush()
    write_rows(folder, rows)


def srp_phat(folder: Path, window_s: float) -> None:
    """One direction for each window, from 0.3 to 8 kHz."""
    positions = np.array(PRESETS["respeaker_v2"].positions_m)[:, :2].T
    locator, rows = pra.doa.algorithms["SRP"](positions, RATE, 1024, n_grid=360), []
    for path in sorted(folder.iterdir()):
        for block in soundfile.blocks(path, int(window_s * RATE), dtype="float32"):
            spectra = scipy.signal.stft(block.T, nperseg=1024)[2]
            locator.locate_sources(spectra, freq_range=[300, 8000])
            rows.append((path.name, np.degrees(locator.azimuth_recon[0])))
    write_rows(folder, rows)


def seconds_in(folder: Path) -> float:
    return sum(soundfile.info(path).duration for path in folder.iterdir())


def main() -> None:
    model = torch_peers.PaddedSLCnet().to(torch_peers.DEVICE).eval()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        make_inputs(root)
        slcnet, plus = (quick_run(root, model) for model in ("slcnet", "slcnet_plus"))
        trial = timing.race(
            {c: functools.partial(pytorch, root / "brief", model, c) for c in (8, 16, 32, 128)}
        )
        chunk = min(trial, key=lambda c: trial[c].best_s)
        for folder, title in (
            (root / "long", "One long file"),
            (root / "short", f"{SHORT_FILES} short files"),
        ):
            contenders = {
                "sloclas score, slcnet": functools.partial(
                    score_afresh, folder, "--workdir", slcnet
                ),
                "sloclas score, slcnet_plus": functools.partial(
                    score_afresh, folder, "--workdir", plus
                ),
                f"batched PyTorch (chunks of {chunk})": functools.partial(
                    pytorch, folder, model, chunk
                ),
                "sloclas score, with no run": functools.partial(
                    score_afresh, folder, "--array=respeaker_v2"
                ),
            }
            timings = timing.race(contenders, 5)
            timing.show(title, timings, per=1e-3 * seconds_in(folder), unit="ms a second")
        contenders = {
            "sloclas score, with no run": functools.partial(
                score_afresh, root / "brief", "--array=respeaker_v2"
            ),
            "SRP-PHAT every 80 ms": functools.partial(srp_phat, root / "brief", 0.08),
            "SRP-PHAT every second": functools.partial(srp_phat, root / "brief", 1),
        }
        timing.show(f"{SRP_S} s", timing.race(contenders, 2), per=1e-3 * SRP_S, unit="ms a second")
