"""Training in several processes. With only one, each of these does the plain thing."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from sloclas_jax.errors import InputError
from sloclas_jax.settings import HostSettings


def join(settings: HostSettings) -> None:
    """Left to itself, JAX would probe for a cluster, and listen on every interface."""
    if settings.coordinator:
        jax.distributed.initialize(
            settings.coordinator,
            settings.processes,
            settings.process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=settings.coordinator,
        )


def is_writer() -> bool:
    return jax.process_index() == 0


def own_share(count: int) -> np.ndarray:
    """Which of some clips this process reads."""
    return np.arange(count) % jax.process_count() == jax.process_index()


def gather(value: Any) -> list[Any]:
    """Every process's value, which must suit JSON."""
    if jax.process_count() == 1:
        return [value]
    content = json.dumps(value).encode()
    longest = multihost_utils.process_allgather(np.array(len(content))).max()
    rows = multihost_utils.process_allgather(np.frombuffer(content.ljust(longest), np.uint8))
    return [json.loads(row.tobytes()) for row in rows]


def gather_shares(own: Sequence[Any]) -> list[Any]:
    """A value for each clip, from each process's values for `own_share`."""
    shares = gather(own)
    return [shares[n % len(shares)][n // len(shares)] for n in range(sum(map(len, shares)))]


def together(work: Callable[[], Any]) -> Any:
    """The work's result. If it is refused in any process it is in all, so that none waits on."""
    result, refusal = None, None
    try:
        result = work()
    except InputError as error:
        refusal = str(error)
    if refusal := next(filter(None, gather(refusal)), None):
        raise InputError(refusal)
    return result


@contextlib.contextmanager
def own_folder(workdir: Path) -> Iterator[Path]:
    """The run folder for the writer. The others keep their copy in a scratch one, and are quiet."""
    if is_writer():
        yield workdir
    else:
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(None):
            yield Path(scratch)


def copy_from_writer(folder: Path, names: Sequence[str]) -> None:
    """So that all resume alike, whether or not they share a file system."""
    for path in (folder / name for name in names if jax.process_count() > 1):
        if size := gather(path.stat().st_size if path.exists() else 0)[0]:
            content = np.fromfile(path, np.uint8) if is_writer() else np.zeros(size, np.uint8)
            content = multihost_utils.broadcast_one_to_all(content)
            if not is_writer():
                path.write_bytes(np.asarray(content, np.uint8).data)
