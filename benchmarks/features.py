"""`extract_features` beside PyTorch, and SciPy with librosa, from host audio to host features."""

import functools
import importlib.util

import numpy as np
import scipy.fft
import scipy.signal

from benchmarks import timing, torch_peers
from benchmarks.torch_peers import FFT_SIZE, HOP, LEAD, LENGTH
from sloclas_jax import extract_features

CHUNKS = (8, 16, 32, 128, 1024)


def scipy_features(audio: np.ndarray, *, chunk: int) -> np.ndarray:
    import librosa

    count = -(-len(audio) // HOP)
    padded = np.pad(audio.T, ((0, 0), (LEAD, (count - 1) * HOP + LENGTH - LEAD - len(audio))))
    segments = np.lib.stride_tricks.sliding_window_view(np.ascontiguousarray(padded), LENGTH, 1)
    window = scipy.signal.get_window("hann", LENGTH).astype(np.float32)
    first, second = np.triu_indices(4, 1)
    rows = []
    for start in range(0, count, chunk):
        frames = segments[:, start * HOP : (start + chunk) * HOP : HOP] * window
        spectra = scipy.fft.rfft(frames, FFT_SIZE, workers=-1)
        cross = spectra[first] * spectra[second].conj()
        lags = scipy.fft.irfft(cross / (np.abs(cross) + 1e-20), workers=-1)[..., np.arange(-25, 26)]
        rows.append(lags.transpose(1, 0, 2).reshape(-1, 306))
    # librosa centres a short window in its FFT, so the signal starts 32 samples early.
    mono = np.pad(padded.mean(axis=0), 32)
    mel = librosa.feature.melspectrogram(
        y=mono, sr=48000, n_fft=1024, win_length=960, hop_length=480, center=False, n_mels=40
    )
    cepstra = librosa.feature.mfcc(S=librosa.power_to_db(mel, top_db=None), n_mfcc=13)
    deltas = librosa.feature.delta(cepstra, width=5)
    mfcc = np.concatenate([cepstra, deltas, librosa.feature.delta(deltas, width=5)])[:, 4:-4]
    return np.concatenate([np.concatenate(rows), mfcc.T.reshape(count, -1)], axis=1)


def main() -> None:
    peers = {
        "batched PyTorch": lambda audio, chunk: torch_peers.features(audio, chunk=chunk).cpu(),
        "tuned PyTorch": lambda audio, chunk: torch_peers.features(
            audio, chunk=chunk, tuned=True
        ).cpu(),
    }
    if importlib.util.find_spec("librosa"):
        peers["SciPy with librosa"] = lambda audio, chunk: scipy_features(audio, chunk=chunk)
    for seconds in (120, 10, 1.2):
        audio = np.random.default_rng(0).normal(0, 0.1, (int(seconds * 48000), 4)).astype("f4")
        contenders = {"sloclas-jax": lambda audio=audio: np.asarray(extract_features(audio, 48000))}
        for name, peer in peers.items():
            trial = timing.race({c: functools.partial(peer, audio, c) for c in CHUNKS}, rounds=2)
            chunk = min(trial, key=lambda c: trial[c].best_s)
            contenders[f"{name} (chunks of {chunk})"] = functools.partial(peer, audio, chunk)
        timings = timing.race(contenders, 8)
        ours, *theirs = (np.asarray(work()) for work in contenders.values())
        for other in theirs:
            np.testing.assert_allclose(other, ours, atol=1e-2)
        timing.show(f"{seconds} s of audio", timings, per=1e-6 * len(ours), unit="µs a segment")
