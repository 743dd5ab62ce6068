"""Caches what is read from files, so that short jobs in one process can share it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

Reader = TypeVar("Reader", bound=Callable[..., Any])
_RESULTS_KEPT = 6
_blocks: list[dict[Any, Any]] = []
"""For each open `remembering` block, the cached form of each reader that was called in it."""


@contextmanager
def remembering() -> Iterator[None]:
    """Turns on the caches of `remembered` readers. The files must not change in this block."""
    _blocks.append({})
    try:
        yield
    finally:
        _blocks.pop()


def remembered(read: Reader) -> Reader:
    """Decorates a reader so that its last few results are kept inside a `remembering` block.

    Callers must not change the results.
    """

    @wraps(read)
    def wrapper(*arguments: Any) -> Any:
        if not _blocks:
            return read(*arguments)
        cached_readers = _blocks[-1]
        cached_read = cached_readers.setdefault(read, lru_cache(_RESULTS_KEPT)(read))
        return cached_read(*arguments)

    return cast(Reader, wrapper)
