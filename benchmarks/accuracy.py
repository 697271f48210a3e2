"""Both models, the training-free localiser and pyroomacoustics, on unheard sounds in four tests."""

from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import scipy.signal

from benchmarks.commands import evaluated, parse_places, read_csv, show, simulated, trained
from sloclas_jax.corpus.layouts import open_corpus
from sloclas_jax.metrics import calibration_error, direction_metrics

TESTS = {
    "studio": [],
    "between": ["--off_grid"],
    "other_room": ["--room_m=7,6,3.1", "--rt60_s=0.55", "--distance_m=2.1"],
    "noisy": ["--noise=pink"],
}
FOLDS = ("2", "3", "4")
# The peers are slow, so they take one clip in this many.
PEER_STRIDE = 5


def peer(algorithm: str, folder: Path) -> dict:
    """On a grid of 1°, from 0.3 to 8 kHz."""
    corpus, found_deg = open_corpus(folder), []
    clips = [clip for clip in corpus.clips if clip.fold in FOLDS][::PEER_STRIDE]
    positions = np.array(corpus.array.positions_m)[:, :2].T
    locator = pra.doa.algorithms[algorithm](positions, 48000, 1024, n_grid=360)
    for clip in clips:
        spectra = scipy.signal.stft(corpus.read(clip.path).samples.T / 32768, nperseg=1024)[2]
        locator.locate_sources(spectra, freq_range=[300, 8000])
        found_deg.append(np.degrees(locator.azimuth_recon[0]))
    return direction_metrics(np.array(found_deg), np.array([clip.azimuth_deg for clip in clips]))


def main() -> None:
    places = parse_places(__doc__, ["slcnet_plus", "slcnet", "localiser", "SRP", "NormMUSIC"])
    work, sounds = places.work, f"--sounds={places.data / 'esc10'}"
    corpora = {test: simulated(work / test, sounds, *flags) for test, flags in TESTS.items()}

    def on_fold(system: str, test: str, fold: str) -> dict:
        chosen, method = f"--test_fold={fold}", "--array=respeaker_v2"
        if system != "localiser":
            flags = f"--model={system}", "--corpus", corpora["studio"], chosen
            method = f"--workdir={trained(work / f'{system}{fold}', *flags)}"
        out = work / "results" / f"{system}_{test}{fold}"
        return evaluated(out, method, "--corpus", corpora[test], chosen)

    for system in places.only:
        for test, corpus in corpora.items():
            if system in pra.doa.algorithms:
                show(f"{system}, {test}", peer(system, corpus))
            else:
                show(f"{system}, {test}", *(on_fold(system, test, fold) for fold in FOLDS))
        if system == "slcnet_plus":
            folders = (work / "results" / f"{system}_studio{fold}" for fold in FOLDS)
            rows = [row for folder in folders for row in read_csv(folder / "predictions.csv")]
            stated = np.array([float(row["class_probability"]) for row in rows])
            right = np.array([row["class"] == row["predicted_class"] for row in rows])
            print(
                f"  calibration error of the folds together: {calibration_error(stated, right):.3f}"
            )


if __name__ == "__main__":
    main()
