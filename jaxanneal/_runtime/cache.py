"""Compiled programs kept on disk, so that a repeated command neither compiles nor traces.

JAX's own cache spares only the compiling, and tracing takes longer than solving a small problem.
"""

import contextlib
import contextvars
import functools
import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
from jax.stages import Compiled
from jax.tree_util import PyTreeDef

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import Array, is_traced
from jaxanneal._runtime.atomic import write_atomically
from jaxanneal._runtime.devices import hardware, local_devices
from jaxanneal._runtime.jit import bounded_jit

_KEPT = 300  # programs on disk
_LOADED = 200  # programs in memory, each of which holds dozens of memory maps
_SUFFIX = ".program"
_DIGEST = 32  # bytes of the SHA-256 digest at the start of each file
Folder = bool | str | os.PathLike[str]
_open: contextvars.ContextVar["_Store | None"] = contextvars.ContextVar("store", default=None)


def cached_jit(static: tuple[int, ...] = (), donate: tuple[int, ...] = ()) -> Callable[[Callable], Callable]:
    """`bounded_jit`, which inside `caching` or after `configure_cache` keeps what it compiles."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        jitted = bounded_jit(static, donate)(function)

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            if (store := _open.get() or _usual()) is None:
                return jitted(*args)
            dynamic = [arg for index, arg in enumerate(args) if index not in static]
            fixed = [args[index] for index in static]
            leaves, structure = jax.tree.flatten((tuple(dynamic), {}))
            if is_traced(leaves) or unstable.is_tracing() or not _is_ours(structure) or not hardware().cpu:
                return jitted(*args)
            name = (
                function.__module__,
                function.__name__,
                *fixed,
                structure,
                *map(_kind, leaves),
                jax.config.read("jax_enable_x64"),
            )

            def build() -> Compiled:
                outline = (arg if index in static else jax.tree.map(_outline, arg) for index, arg in enumerate(args))
                return jitted.lower(*outline).compile()

            return store.program(name, structure, build)(*dynamic)

        return call

    return decorate


@functools.lru_cache(maxsize=256)
def _is_ours(structure: PyTreeDef) -> bool:
    """Whether a tree brings in no code from outside the package, which could change without the cache seeing it."""
    kind = (structure.node_data() or (type(None),))[0]
    return kind.__module__.partition(".")[0] in ("jaxanneal", "builtins") and all(map(_is_ours, structure.children()))


def _kind(leaf: Array) -> tuple[object, ...]:
    kind = jax.typeof(leaf)
    spread = getattr(leaf, "sharding", None)
    shards = spread and spread.num_devices > 1 and (spread.num_devices, spread.shard_shape(kind.shape))
    return (
        kind.shape,
        kind.dtype,
        kind.weak_type,
        shards or (spread and min(device.id for device in spread.device_set)) or 0,
    )


def _outline(leaf: jax.Array) -> jax.ShapeDtypeStruct:
    """What tracing needs of an array. JAX 0.12 cannot trace a loop over the very outputs of a loaded program."""
    kind = jax.typeof(leaf)
    spread = leaf.sharding if getattr(leaf, "committed", False) else None
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=spread, weak_type=kind.weak_type)


def configure_cache(folder: Folder = True) -> None:
    """Keep compiled programs on disk for later processes, from now on, in the drivers, `solve` and the dimod sampler.

    It holds only on a CPU, and not under your own `jit`. The programs are code, so a folder that others can write to
    is left alone.

    Args:
        folder: True for `$XDG_CACHE_HOME/jaxanneal`, or else `~/.cache/jaxanneal`; a path; or False to stop.
    """
    global _usual
    path = _as_folder(folder)
    _usual = functools.cache(lambda: _store_in(path))  # a store starts JAX, which `configure_cpu` must come before


def _usual() -> "_Store | None":
    return None


def _as_folder(folder: Folder) -> Path | None:
    if folder is True:
        return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxanneal")
    return Path(folder).expanduser() if folder else None


def _store_in(folder: Path | None) -> "_Store | None":
    with contextlib.suppress(OSError):  # without a cache, a command is only slower
        if folder is not None and hasattr(os, "getuid") and hardware().cpu and unstable.can_store_programs():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o022:
                return _Store(folder)
    return None


@contextlib.contextmanager
def caching(folder: Folder | None) -> Iterator[None]:
    """`configure_cache` for one call."""
    token = _open.set(_store_in(_as_folder(folder or False)))
    try:
        yield
    finally:
        _open.reset(token)


class _Store:
    def __init__(self, folder: Path) -> None:
        sources = sorted((str(path), path.stat().st_mtime_ns) for path in Path(__file__).parent.rglob("*.py"))
        self.context = repr((sources, unstable.compiler_identity(local_devices())))
        self.folder = folder
        self.loaded = dict[tuple, Compiled]()

    def program(self, name: tuple, inputs: PyTreeDef, build: Callable[[], Compiled]) -> Compiled:
        if (program := self.loaded.get(name)) is None:
            if len(self.loaded) >= _LOADED:
                self.loaded.clear()
            path = self.folder / (hashlib.sha256((self.context + repr(name)).encode()).hexdigest() + _SUFFIX)
            program = self.loaded[name] = _read(path, inputs) or _write(path, build())
        return program


def _read(path: Path, inputs: PyTreeDef) -> Compiled | None:
    """The program at `path`, or None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[_DIGEST:]).digest() == content[:_DIGEST]:
            path.touch()
            return unstable.deserialize(pickle.loads(content[_DIGEST:]), inputs, local_devices())
    return None


def _write(path: Path, program: Compiled) -> Compiled:
    with contextlib.suppress(OSError, jax.errors.JaxRuntimeError):  # XLA cannot save a sort that has already run
        content = pickle.dumps(unstable.serialize(program))
        write_atomically(path, hashlib.sha256(content).digest() + content)
        programs = path.parent.glob("?" * 2 * _DIGEST + _SUFFIX)
        for old in sorted(programs, key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            old.unlink()
    return program
