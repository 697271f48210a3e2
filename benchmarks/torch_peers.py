"""The same features and network in PyTorch, for 4 channels at 48 kHz."""

import jax
import numpy as np
import scipy.fft
import torch
from torch import nn

from sloclas_jax.features.mfcc import mel_edges_hz, mel_filters
from sloclas_jax.settings import FeatureSettings
from sloclas_jax.training.losses import direction_target

DEVICE = torch.device("cuda" if jax.default_backend() == "gpu" else "cpu")
LENGTH, HOP, LEAD, FFT_SIZE = 8160, 3840, 1920, 8192
PADDED_SEGMENTS = 27
FIRST, SECOND = torch.triu_indices(4, 4, 1, device=DEVICE)
_WINDOW, _FRAME_WINDOW = (torch.hann_window(size, device=DEVICE) for size in (LENGTH, 960))
_MEL = torch.from_numpy(mel_filters(mel_edges_hz(24000, 40), FeatureSettings(48000))).to(DEVICE)
_DCT = torch.from_numpy(scipy.fft.dct(np.eye(40, dtype="f4"), norm="ortho")[:, :13]).to(DEVICE)


def _textbook(spectra: torch.Tensor) -> torch.Tensor:
    cross = spectra[FIRST] * spectra[SECOND].conj()
    return cross / (cross.abs() + 1e-20)


def _whitened_once(spectra: torch.Tensor) -> torch.Tensor:
    power = spectra.real.square() + spectra.imag.square()
    floor = 1e-10 * power.amax(-1, keepdim=True) + 1e-36
    scale = torch.maximum(power, floor).rsqrt()
    white = torch.view_as_complex(torch.view_as_real(spectra) * scale[..., None])
    return white[FIRST] * white[SECOND].conj()


def _delta(frames: torch.Tensor) -> torch.Tensor:
    return (2 * (frames[4:] - frames[:-4]) + frames[3:-1] - frames[1:-3]) / 10


@torch.inference_mode()
def features(audio: np.ndarray, *, chunk: int, tuned: bool = False) -> torch.Tensor:
    """`(segments, 618)`, `chunk` segments at a time."""
    count = -(-len(audio) // HOP)
    span = (count - 1) * HOP + LENGTH
    signal = nn.functional.pad(
        torch.from_numpy(audio).to(DEVICE).T, (LEAD, span - LEAD - len(audio))
    )
    rows = []
    for start in range(0, count, chunk):
        piece = signal[:, start * HOP : (start + chunk - 1) * HOP + LENGTH].contiguous()
        spectra = torch.fft.rfft(piece.unfold(1, LENGTH, HOP) * _WINDOW, FFT_SIZE)
        lags = torch.fft.irfft((_whitened_once if tuned else _textbook)(spectra))
        gcc = torch.cat([lags[..., -25:], lags[..., :26]], -1).transpose(0, 1).flatten(1)
        frames = torch.fft.rfft(piece.mean(0).unfold(0, 960, 480) * _FRAME_WINDOW, 1024)
        power = frames.real.square() + frames.imag.square()
        cepstra = 10 * (power @ _MEL).clamp(min=1e-10).log10() @ _DCT
        deltas = _delta(cepstra)
        mfcc = torch.cat([cepstra[4:-4], deltas[2:-2], _delta(deltas)], -1)
        rows.append(torch.cat([gcc, mfcc.reshape(len(gcc), -1)], -1))
    return torch.cat(rows)


def _block(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 1024), nn.BatchNorm1d(1024), nn.ReLU(), nn.Dropout(0.2))


class PaddedSLCnet(nn.Module):
    """The authors' network: it takes `(clips, segments, 618)`, padding and all."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(_block(618), _block(1024))
        self.direction = nn.Sequential(_block(1024), nn.Linear(1024, 360))
        self.classes = nn.Sequential(_block(1024), nn.Linear(1024, 10), nn.Sigmoid())

    def forward(self, padded: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        embedded = self.trunk(padded.flatten(0, 1)).unflatten(0, padded.shape[:2])
        pooled = embedded.max(dim=1).values
        return self.direction(pooled), self.classes(pooled)


def pad(clips: list[np.ndarray]) -> np.ndarray:
    return np.stack([np.pad(rows, ((0, PADDED_SEGMENTS - len(rows)), (0, 0))) for rows in clips])


def trainer(model: nn.Module, padded: np.ndarray, azimuth_deg: np.ndarray, classes: np.ndarray):
    """A function that trains the model for one more epoch, as the authors' program does."""
    arrays = padded, np.array(direction_target(azimuth_deg)), classes
    features, targets, labels = (torch.from_numpy(array).to(DEVICE) for array in arrays)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)

    def epoch() -> float:
        for batch in torch.randperm(len(features), device=DEVICE).split(32):
            direction, scores = model(features[batch])
            loss = 0.99 * nn.functional.mse_loss(direction, targets[batch])
            loss += 0.01 * nn.functional.cross_entropy(scores, labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return loss.item()

    return epoch
