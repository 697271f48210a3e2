"""An epoch of SLCnet beside the authors' padded PyTorch step, on the same clips."""

import numpy as np
import torch

from benchmarks import timing
from benchmarks.torch_peers import DEVICE, PaddedSLCnet
from sloclas_jax import runs
from sloclas_jax.settings import DataSettings, TrainSettings
from sloclas_jax.training.examples import Examples
from sloclas_jax.training.loop import Trainer
from sloclas_jax.training.losses import direction_target

CLIPS, PADDED_SEGMENTS = 1600, 27


def make_examples() -> Examples:
    """Clips of 0.4 to 1.9 s, as in the studio corpus. SLoClas's average 1.2 s too."""
    random = np.random.default_rng(0)
    lengths = np.ceil(random.uniform(0.4, 1.9, CLIPS) / 0.08).astype(int)
    table = random.standard_normal((lengths.sum(), 618), np.float32)
    return Examples(
        table, lengths, 5.0 * random.integers(72, size=CLIPS), random.integers(10, size=CLIPS)
    )


def our_epoch(examples: Examples):
    trained_on = runs.Provenance("random", True, "none", "", (), None)
    run = runs.Run(TrainSettings(), DataSettings(), trained_on, None, 4, None, tuple("abcdefghij"))
    trainer = Trainer(run, examples, {"train": np.arange(CLIPS)})
    state, epoch = trainer.initial_state(), 0

    def train() -> float:
        nonlocal state, epoch
        epoch += 1
        state, loss = trainer.train_epoch(state, epoch)
        return loss

    return train


def torch_epoch(examples: Examples):
    padded = np.zeros((CLIPS, PADDED_SEGMENTS, 618), np.float32)
    padded[np.arange(PADDED_SEGMENTS) < examples.lengths[:, None]] = examples.table
    arrays = padded, np.array(direction_target(examples.azimuth_deg)), examples.class_index
    features, targets, classes = (torch.from_numpy(array).to(DEVICE) for array in arrays)
    model = PaddedSLCnet().to(DEVICE)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)

    def train() -> float:
        for batch in torch.randperm(CLIPS, device=DEVICE).split(32):
            direction, scores = model(features[batch])
            loss = 0.99 * torch.nn.functional.mse_loss(direction, targets[batch])
            loss += 0.01 * torch.nn.functional.cross_entropy(scores, classes[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return loss.item()

    return train


def main() -> None:
    examples = make_examples()
    contenders = {"sloclas-jax": our_epoch(examples), "padded PyTorch": torch_epoch(examples)}
    title = f"An epoch of {CLIPS} clips"
    timing.show(title, timing.race(contenders, 4), per=1e-3 * CLIPS / 32, unit="ms a step")
