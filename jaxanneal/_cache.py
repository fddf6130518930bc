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
import jaxlib
from jax.experimental import serialize_executable
from jax.stages import Compiled
from jax.tree_util import PyTreeDef
from jaxlib import xla_client  # nothing public identifies the processor that code was compiled for

from jaxanneal._arrays import Array, is_traced
from jaxanneal._atomic import write_atomically
from jaxanneal._jit import bounded_jit
from jaxanneal.devices import hardware, local_devices

_KEPT, _SUFFIX, _DIGEST = 300, ".program", 32
_open: contextvars.ContextVar["_Store | None"] = contextvars.ContextVar("store", default=None)


def cached_jit(static: tuple[int, ...] = (), donate: tuple[int, ...] = ()) -> Callable[[Callable], Callable]:
    """`bounded_jit`, which inside `caching` keeps what it compiles."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        jitted = bounded_jit(static, donate)(function)

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            if (store := _open.get()) is None or is_traced(args):
                return jitted(*args)
            dynamic = [arg for index, arg in enumerate(args) if index not in static]
            leaves, structure = jax.tree.flatten((tuple(dynamic), {}))
            if not _is_ours(structure):
                return jitted(*args)
            fixed = [args[index] for index in static]
            name = repr((function.__module__, function.__name__, fixed, structure, [*map(_kind, leaves)]))

            def build() -> Compiled:
                outline = (arg if index in static else jax.tree.map(_outline, arg) for index, arg in enumerate(args))
                return jitted.lower(*outline).compile()

            return store.program(name, structure, build)(*dynamic)

        return call

    return decorate


def _is_ours(structure: PyTreeDef) -> bool:
    """Whether a tree brings in no code from outside the package, which could change without the cache seeing it."""
    kind = (structure.node_data() or (type(None),))[0]
    return kind.__module__.partition(".")[0] in ("jaxanneal", "builtins") and all(map(_is_ours, structure.children()))


def _kind(leaf: Array) -> tuple[object, ...]:
    kind, spread = jax.typeof(leaf), getattr(leaf, "sharding", None)
    return kind.shape, kind.dtype, kind.weak_type, spread and (spread.num_devices, spread.shard_shape(kind.shape))


def _outline(leaf: jax.Array) -> jax.ShapeDtypeStruct:
    """What tracing needs of an array. JAX 0.12 cannot trace a loop over the very outputs of a loaded program."""
    kind, spread = jax.typeof(leaf), leaf.sharding if getattr(leaf, "committed", False) else None
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=spread, weak_type=kind.weak_type)


@contextlib.contextmanager
def caching(folder: Path | None) -> Iterator[None]:
    """Keep programs for the CPU in `folder`. They are code, so a folder that others can write to is left alone."""
    store = None
    with contextlib.suppress(OSError):  # without a cache, a command is only slower
        if folder is not None and hasattr(os, "getuid") and hardware().cpu:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o022:
                store = _Store(folder)
    token = _open.set(store)
    try:
        yield
    finally:
        _open.reset(token)


class _Store:
    def __init__(self, folder: Path) -> None:
        sources = sorted((str(path), path.stat().st_mtime_ns) for path in Path(__file__).parent.rglob("*.py"))
        processor = xla_client.get_topology_for_devices(local_devices()).fingerprint()
        settings = sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS")
        self.context = repr((sources, jax.__file__, jax.__version__, jaxlib.__version__, processor, settings))
        self.folder, self.loaded = folder, dict[str, Compiled]()

    def program(self, name: str, inputs: PyTreeDef, build: Callable[[], Compiled]) -> Compiled:
        if name not in self.loaded:
            path = self.folder / (hashlib.sha256((self.context + name).encode()).hexdigest() + _SUFFIX)
            self.loaded[name] = _read(path, inputs) or _write(path, build())
        return self.loaded[name]


def _read(path: Path, inputs: PyTreeDef) -> Compiled | None:
    """The program at `path`, or None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[_DIGEST:]).digest() == content[:_DIGEST]:
            path.touch()
            count, code, outputs = pickle.loads(content[_DIGEST:])
            return serialize_executable.deserialize_and_load(
                code, inputs, outputs, execution_devices=local_devices()[:count]
            )
    return None


def _write(path: Path, program: Compiled) -> Compiled:
    with contextlib.suppress(OSError, jax.errors.JaxRuntimeError):  # XLA cannot save a sort that has already run
        code, _, outputs = serialize_executable.serialize(program)
        content = pickle.dumps((len(program.runtime_executable().local_devices()), code, outputs))  # type: ignore[union-attr]
        write_atomically(path, hashlib.sha256(content).digest() + content)
        programs = path.parent.glob("?" * 2 * _DIGEST + _SUFFIX)
        for old in sorted(programs, key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            old.unlink()
    return program
