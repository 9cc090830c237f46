"""Running jobs side by side, without keeping Ctrl-C waiting for them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(job: Callable[[T], R], items: Iterable[T], workers: int = 8) -> list[R]:
    """Return the results in order. A failure starts no more jobs; the earliest item's is raised.

    concurrent.futures joins its threads at exit, so a stalled download would outlast Ctrl-C.
    """
    waiting = list(enumerate(items))[::-1]
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}

    def work() -> None:
        while not errors:
            try:
                index, item = waiting.pop()
            except IndexError:
                return
            try:
                results[index] = job(item)
            except Exception as error:
                errors[index] = error

    threads = [threading.Thread(target=work, daemon=True) for _ in waiting[:workers]]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in sorted(results)]


@contextmanager
def meanwhile(fill_cache: Callable[[], object]) -> Iterator[None]:
    """Fill a cache while the block runs. An error is left for the cache's next user to meet."""

    def work() -> None:
        with suppress(Exception):
            fill_cache()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    yield
    thread.join()
