"""Features computed once, and the batches drawn from them."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sloclas_jax import parallel
from sloclas_jax.features import tape
from sloclas_jax.parallel import Item, Result
from sloclas_jax.training.packing import Packing

# The rest of a device's memory is left for weights, the optimiser and activations.
_DEVICE_SHARE = 0.5


@dataclasses.dataclass(frozen=True)
class Examples:
    """Every clip's feature rows, end to end, and its labels. An unknown class is -1."""

    table: np.ndarray
    lengths: np.ndarray
    azimuth_deg: np.ndarray
    class_index: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def moments(self, clips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and variance over some clips."""
        total, squares = np.zeros((2, self.table.shape[1]))
        for start, length in zip(self.starts[clips], self.lengths[clips], strict=True):
            rows = self.table[start : start + length].astype(np.float64)
            total += rows.sum(axis=0)
            squares += np.square(rows).sum(axis=0)
        count = self.lengths[clips].sum()
        return total / count, squares / count - (total / count) ** 2


def spool(clips: Iterable[np.ndarray], folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Writes each clip's rows to a nameless file, and gives its memory map and their counts.

    The system then keeps in memory as much of the table as fits, and no more.
    """
    lengths = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for rows in clips:
            file.write(np.ascontiguousarray(rows).data)
            lengths.append(len(rows))
        file.flush()
        table = np.asarray(np.memmap(file, rows.dtype, "r"))
    return table.reshape(sum(lengths), *rows.shape[1:]), np.array(lengths)


class Batch(NamedTuple):
    """Packed clips: `features` and `owners` have a row a segment, the rest a row a clip."""

    features: Any
    owners: Any
    real: Any
    azimuth_deg: Any
    class_index: Any
    class_shares: Any = None


def fits_on_device(table: np.ndarray) -> bool:
    """False on a CPU, where the memory map is already the device's memory."""
    memory = jax.local_devices()[0].memory_stats() or {}
    return table.nbytes <= _DEVICE_SHARE * memory.get("bytes_limit", 0)


class Feeder:
    """Makes batches, split over the devices. The table stays on them if it fits, or streams."""

    def __init__(self, examples: Examples, devices: list[Any] | None = None) -> None:
        mesh = Mesh(np.array(devices or jax.local_devices()), ("batch",))
        self.examples, self.device_count = examples, mesh.size
        self.replicated = NamedSharding(mesh, PartitionSpec())
        self.split = NamedSharding(mesh, PartitionSpec("batch"))
        self._starts = examples.starts
        self._resident = None
        if fits_on_device(examples.table):
            self._resident = jax.device_put(examples.table, self.replicated)
        self._gather = jax.jit(lambda table, rows: table[rows], out_shardings=self.split)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """On threads for one CPU device. Several devices must be given their work in one order."""
        if self.device_count == 1 and jax.default_backend() == "cpu":
            return parallel.ordered_map(
                lambda item: jax.block_until_ready(work(item)), items, threads=tape.thread_count()
            )
        return map(work, items)

    def batch(self, packing: Packing) -> Batch:
        clips, slots, size = packing
        lengths = self.examples.lengths[clips]
        owners = np.repeat(np.arange(len(clips), dtype=np.int32), lengths)
        shifts = self._starts[clips] - (np.cumsum(lengths) - lengths)
        rows = _pad(np.arange(len(owners)) + shifts[owners], size, 0)
        if self._resident is None:
            features = self.examples.table[rows]
        else:
            features = self._gather(self._resident, rows)
        batch = Batch(
            features=features,
            owners=_pad(owners, size, slots),
            real=np.arange(slots) < len(clips),
            azimuth_deg=_pad(self.examples.azimuth_deg[clips].astype(np.float32), slots, 0),
            class_index=_pad(self.examples.class_index[clips].astype(np.int32), slots, 0),
        )
        return jax.device_put(batch, self.split)


def _pad(values: np.ndarray, size: int, filler: int) -> np.ndarray:
    return np.concatenate([values, np.full(size - len(values), filler, values.dtype)])
