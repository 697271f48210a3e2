"""An epoch of SLCnet beside the authors' padded PyTorch step, on the same clips."""

import numpy as np

from benchmarks import timing, torch_peers
from sloclas_jax import runs
from sloclas_jax.settings import DataSettings, TrainSettings
from sloclas_jax.training.examples import Examples
from sloclas_jax.training.loop import Trainer

CLIPS = 1600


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
    padded = torch_peers.pad(np.split(examples.table, examples.starts[1:]))
    model = torch_peers.PaddedSLCnet().to(torch_peers.DEVICE)
    return torch_peers.trainer(model, padded, examples.azimuth_deg, examples.class_index)


def main() -> None:
    examples = make_examples()
    contenders = {"sloclas-jax": our_epoch(examples), "padded PyTorch": torch_epoch(examples)}
    title = f"An epoch of {CLIPS} clips"
    timing.show(title, timing.race(contenders, 4), per=1e-3 * CLIPS / 32, unit="ms a step")
