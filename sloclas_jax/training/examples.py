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
from sloclas_jax.training import hosts
from sloclas_jax.training.packing import Packing

# The rest of a device's memory is left for weights, the optimiser and activations.
_DEVICE_SHARE = 0.5


@dataclasses.dataclass(frozen=True)
class Examples:
    """Every clip's feature rows, end to end, and its labels. An unknown class is -1.

    Of several processes, each has all the labels, but only the rows of the clips that it `holds`.
    """

    table: np.ndarray
    lengths: np.ndarray
    azimuth_deg: np.ndarray
    class_index: np.ndarray

    @property
    def holds(self) -> np.ndarray:
        return hosts.own_share(len(self.lengths))

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths * self.holds) - self.lengths * self.holds

    def moments(self, clips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and variance over some clips."""
        total, squares = np.zeros((2, self.table.shape[1]))
        own = clips[self.holds[clips]]
        for start, length in zip(self.starts[own], self.lengths[own], strict=True):
            rows = self.table[start : start + length].astype(np.float64)
            total += rows.sum(axis=0)
            squares += np.square(rows).sum(axis=0)
        total, squares = np.sum(hosts.gather([total.tolist(), squares.tolist()]), axis=0)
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
        grid = np.reshape(np.array(devices or jax.devices()), (jax.process_count(), -1))
        mesh = Mesh(grid, ("hosts", "local"))
        self.examples, self.device_count = examples, mesh.size
        self.replicated = NamedSharding(mesh, PartitionSpec())
        self.split = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
        self._by_host = NamedSharding(mesh, PartitionSpec(*mesh.axis_names))
        self._starts, self._holds = examples.starts, examples.holds
        self._resident = None
        if len(grid) == 1 and fits_on_device(examples.table):
            self._resident = jax.device_put(examples.table, self.replicated)
        self._gather = jax.jit(lambda table, rows: table[rows], out_shardings=self.split)
        self._merge = jax.jit(lambda parts: parts.sum(0, parts.dtype), out_shardings=self.split)
        self._replicate = jax.jit(lambda tree: tree, out_shardings=self.replicated)

    def put(self, tree: Any, sharding: NamedSharding) -> Any:
        """Onto the devices. Every process gives the same values."""
        if sharding.is_fully_addressable:
            return jax.device_put(tree, sharding)

        def put(leaf: Any) -> Any:
            if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
                return jax.device_put(leaf, sharding)
            return jax.make_array_from_callback(
                np.shape(leaf), sharding, np.asarray(leaf).__getitem__
            )

        return jax.tree.map(put, tree)

    def get(self, tree: Any) -> Any:
        """Onto the host, whole."""
        return jax.device_get(tree if self.split.is_fully_addressable else self._replicate(tree))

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
        if not self.split.is_fully_addressable:
            features = self._from_all_hosts(rows, _pad(self._holds[clips][owners], size, False))
        elif self._resident is None:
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
        return self.put(batch, self.split)

    def _from_all_hosts(self, rows: np.ndarray, held: np.ndarray) -> jax.Array:
        """Each gives the rows that it holds, and zeros for the rest. The batch is their sum."""
        table = self.examples.table
        part = np.zeros((1, len(rows), *table.shape[1:]), table.dtype)
        part[0, held] = table[rows[held]]
        return self._merge(jax.make_array_from_process_local_data(self._by_host, part))


def _pad(values: np.ndarray, size: int, filler: int) -> np.ndarray:
    return np.concatenate([values, np.full(size - len(values), filler, values.dtype)])
