"""The features as their definition reads: float64 NumPy and librosa, one segment at a time."""

import itertools

import librosa
import numpy as np
import scipy.fft
import scipy.signal


def segments(audio, rate):
    length, hop, lead = 17 * rate // 100, 8 * rate // 100, 4 * rate // 100
    padded = np.pad(audio.astype(float), ((lead, length), (0, 0)))
    return [padded[start : start + length] for start in range(0, len(audio), hop)]


def gcc_phat(audio, rate, max_lag=25, band_hz=(0, np.inf)):
    rows = []
    for segment in segments(audio, rate):
        size = 2 ** int(np.ceil(np.log2(len(segment) + max_lag)))
        spectra = np.fft.rfft(segment.T * scipy.signal.get_window("hann", len(segment)), size)
        floor = 1e-5 * np.abs(spectra).max(axis=1, keepdims=True)
        white = spectra / np.maximum(np.maximum(np.abs(spectra), floor), 1e-300)
        frequencies_hz = np.fft.rfftfreq(size, 1 / rate)
        white *= (band_hz[0] <= frequencies_hz) & (frequencies_hz <= band_hz[1])
        lags = np.arange(-max_lag, max_lag + 1)
        rows.append([np.fft.irfft(a * b.conj())[lags] for a, b in itertools.combinations(white, 2)])
    return np.array(rows)


def mfcc(audio, rate):
    length = rate // 50
    size = 2 ** int(np.ceil(np.log2(length)))
    filters = librosa.filters.mel(sr=rate, n_fft=size, n_mels=40, dtype=float)
    rows = []
    for segment in segments(audio, rate):
        frames = librosa.util.frame(
            segment.mean(axis=1), frame_length=length, hop_length=length // 2
        )
        spectra = np.fft.rfft(frames.T * scipy.signal.get_window("hann", length), size)
        level_db = librosa.power_to_db(filters @ np.abs(spectra.T) ** 2, amin=1e-10, top_db=None)
        cepstra = librosa.feature.mfcc(S=level_db, n_mfcc=13)
        deltas = librosa.feature.delta(cepstra, width=5)
        stacked = np.concatenate([cepstra, deltas, librosa.feature.delta(deltas, width=5)])
        rows.append(stacked[:, 4:12].T.ravel())
    return np.array(rows)
