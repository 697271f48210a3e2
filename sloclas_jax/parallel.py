"""An ordered, bounded map over threads."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int | None = None
) -> Iterator[Result]:
    """`map` on one thread a core, drawing only a few items ahead so that memory stays flat.

    Threads are enough: XLA, libsndfile and SciPy's FFT all release the GIL.

    >>> list(ordered_map(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    iterator, threads = iter(items), threads or core_count()
    head = list(itertools.islice(iterator, 2))
    if len(head) < 2:  # Not worth a thread.
        yield from map(function, head)
        return
    items = itertools.chain(iter(head), iterator)
    del head
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, drawn a little ahead on a thread of their own."""
    iterator, end = iter(items), object()
    drawn: Iterator[Any] = ordered_map(lambda _: next(iterator, end), itertools.count(), threads=1)
    yield from itertools.takewhile(lambda item: item is not end, drawn)
