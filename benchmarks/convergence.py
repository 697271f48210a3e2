"""How soon `slcnet_plus` is as accurate as the authors' 50 epochs, from WAV files to a result."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import soundfile
import torch

from benchmarks import torch_peers
from benchmarks.commands import measured, metrics_in, parse_places, show, simulated
from sloclas_jax.corpus.layouts import open_corpus
from sloclas_jax.features.mfcc import MFCC_WIDTH
from sloclas_jax.metrics import direction_metrics

FOLD, EPOCHS = "2", 50


def authors(folder: Path) -> dict:
    """Their recipe, on batched PyTorch features. It scales each segment from 0 to 1.

    GCC and MFCC are scaled apart. Together, the first MFCC would flatten all else.
    """
    corpus, rows = open_corpus(folder), []
    for clip in corpus.clips:
        audio = soundfile.read(folder / clip.path, dtype="int16")[0] * np.float32(2**-15)
        features = torch_peers.features(audio, chunk=16).cpu().numpy()
        parts = np.split(features, [-MFCC_WIDTH], axis=1)
        rows.append(
            np.hstack([(p - p.min(1)[:, None]) / np.ptp(p, axis=1)[:, None] for p in parts])
        )
    padded = torch_peers.pad(rows)
    azimuth_deg = np.array([clip.azimuth_deg for clip in corpus.clips])
    classes = np.array([corpus.classes.index(clip.class_name) for clip in corpus.clips])
    test = np.array([clip.fold == FOLD for clip in corpus.clips])
    model = torch_peers.PaddedSLCnet().to(torch_peers.DEVICE)
    epoch = torch_peers.trainer(model, padded[~test], azimuth_deg[~test], classes[~test])
    for _ in range(EPOCHS):
        epoch()
    with torch.inference_mode():
        outputs = model.eval()(torch.from_numpy(padded[test]).to(torch_peers.DEVICE))
    found_deg, found = (output.argmax(1).cpu().numpy() for output in outputs)
    accuracy = {"class_accuracy": np.mean(found == classes[test])}
    return direction_metrics(found_deg, azimuth_deg[test]) | accuracy


def main() -> None:
    places = parse_places(__doc__)
    corpus = simulated(places.work / "studio", "--sounds", places.data / "esc10")
    start = time.perf_counter()
    theirs = authors(corpus)
    show(f"The authors' {EPOCHS} epochs, {time.perf_counter() - start:.0f} s", theirs)

    root = places.work / "convergence"
    shutil.rmtree(root, ignore_errors=True)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(root / "cache")
    for name in ("compiling", "compiled"):
        flags = "--corpus", corpus, "--model=slcnet_plus", "--epochs=1", f"--test_fold={FOLD}"
        measured(f"One epoch of ours, {name}", "sloclas", "train", *flags, "--workdir", root / name)
    show("One epoch of ours", metrics_in(root / "compiled"))


if __name__ == "__main__":
    main()
