"""Lets short jobs that share a process share what they read, too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

Reader = TypeVar("Reader", bound=Callable[..., Any])
_KEPT = 6
_blocks: list[dict[Any, Any]] = []


@contextmanager
def remembering() -> Iterator[None]:
    """The files must not change inside this block."""
    _blocks.append({})
    try:
        yield
    finally:
        _blocks.pop()


def remembered(read: Reader) -> Reader:
    """Inside `remembering`, the last few results are kept. Callers must not change them."""

    @wraps(read)
    def wrapper(*arguments: Any) -> Any:
        if not _blocks:
            return read(*arguments)
        return _blocks[-1].setdefault(read, lru_cache(_KEPT)(read))(*arguments)

    return cast(Reader, wrapper)
