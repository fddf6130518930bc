"""Lending JAX's cache of compiled programs a folder, through JAX's private interfaces.

JAX's public setting names one folder for the whole process, and is read only once. Setting it would store the user's
programs unasked, and would hide a cache that the user sets up later. So we leave it alone, and offer our folder only
when JAX finds that it has none.

If this version of JAX lacks one of the interfaces, nothing is cached.
"""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from jaxanneal._runtime.unstable import find

MOST_BYTES = 2**28
_BYTES_BETWEEN_EVICTIONS = 2**20

_module = find("jax._src", "compilation_cache")
_least_compile_time = find("jax._src.config", "persistent_cache_min_compile_time_secs")
_LRUCache: Any = find("jax._src.lru_cache", "LRUCache") or object
_IS_AVAILABLE = all([hasattr(_module, "_get_cache"), hasattr(_LRUCache, "get"), callable(_least_compile_time)])


def is_set_up_by_user() -> bool:
    return bool(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]


def is_private(path: Path) -> bool:
    """Whether only this user can write to `path`. On Windows we cannot tell."""
    status = path.stat()
    return hasattr(os, "getuid") and status.st_uid == os.getuid() and not status.st_mode & 0o022


@functools.cache
def offer_folder(choose: Callable[[], Path | None]) -> None:
    """From now on, JAX calls `choose` before it compiles, unless it has a cache of the user's. Repeats do nothing."""

    def get_cache(backend: Any) -> Any:
        if (own := jaxs_own(backend)) is not None or is_set_up_by_user():
            return own
        folder = choose()
        return folder and _cache_in(folder)

    if _IS_AVAILABLE:
        jaxs_own = _module._get_cache
        _module._get_cache = get_cache


def keeping_quick_programs() -> contextlib.AbstractContextManager[Any]:
    """By default JAX keeps only the programs that took a second to compile. This lifts that rule in one thread."""
    return _least_compile_time(0.0) if _IS_AVAILABLE and not is_set_up_by_user() else contextlib.nullcontext()


class _CheckedCache(_LRUCache):
    """JAX's store of files, which here drops an entry that is damaged or that another user could have written."""

    unchecked_bytes = _BYTES_BETWEEN_EVICTIONS

    def get(self, key: str) -> bytes | None:
        entry = self.path / f"{key}-cache"
        with contextlib.suppress(Exception):  # each library of compression has errors of its own
            if is_private(entry):
                content = super().get(key)
                _module.decompress_executable(content)
                return content
        with contextlib.suppress(OSError):
            entry.unlink()
        return None

    def put(self, key: str, value: bytes) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only time
            super().put(key, value)
            (self.path / f"{key}-cache").chmod(0o600)

    def _evict_if_needed(self, *, additional_size: int = 0) -> None:
        """JAX reads the age of every entry here, which would take longer than compiling a small program."""
        self.unchecked_bytes += additional_size
        if self.unchecked_bytes >= _BYTES_BETWEEN_EVICTIONS:
            self.unchecked_bytes = 0
            super()._evict_if_needed(additional_size=additional_size)


@functools.lru_cache(maxsize=4)
def _cache_in(folder: Path) -> _CheckedCache:
    return _CheckedCache(str(folder), max_size=MOST_BYTES)
