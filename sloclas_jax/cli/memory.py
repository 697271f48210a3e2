"""Tuning the C allocator, which only a command may do: it holds for the whole process."""

import ctypes
import platform

from sloclas_jax import parallel

# The numbers of these settings in glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8
# More threads than this might queue for the one arena.
_MOST_CORES = 8


def keep_freed_memory() -> None:
    """XLA frees a step's buffers after each step, and glibc returns large ones to the system.

    Faulting them in again takes a fifth of the time of training `slcnet_plus` on a CPU.
    """
    if platform.libc_ver()[0] == "glibc" and parallel.core_count() <= _MOST_CORES:
        for setting, value in {_TRIM_THRESHOLD: 1 << 30, _MMAP_MAX: 0, _ARENA_MAX: 1}.items():
            ctypes.CDLL(None).mallopt(setting, value)
