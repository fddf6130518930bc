"""Compiled programs kept on disk, so that a later process neither compiles nor traces them.

JAX's own cache spares only the compiling, and tracing takes longer than solving a small problem.
"""

import contextlib
import contextvars
import dataclasses
import functools
import hashlib
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import jax
from jax.sharding import Mesh
from jax.stages import Compiled
from jax.tree_util import PyTreeDef

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.atomic import write_atomically
from jaxanneal._runtime.compiling.jit import bounded_jit, compiling
from jaxanneal._runtime.devices import hardware, spans_processes
from jaxanneal._runtime.host import float_type
from jaxanneal._runtime.tracing.shelter import sheltered

_MOST_BYTES = 2**28  # on disk; a program takes 0.1 to 1 MB
_LOADED = 200  # programs in memory, each of which holds dozens of memory maps
_SUFFIX = ".program"
_DIGEST = 32  # bytes of the SHA-256 digest at the start of each file
_SWITCH = "JAXANNEAL_CACHE"
_OFF = ("0", "off", "false", "no")

Folder = bool | str | os.PathLike[str]

_configured: Folder | None = None  # what `configure_cache` was given
_for_this_call: contextvars.ContextVar["tuple[_Store | None] | None"] = contextvars.ContextVar("store", default=None)


def configure_cache(folder: Folder = True) -> None:
    """Keep compiled programs on disk for later processes. From now on this holds for the drivers too.

    `solve` and the dimod sampler use the cache by default. It works only on a CPU, and not under your own `jit`.
    The programs are machine code, so a folder that others can write to is not used.

    Args:
        folder: True for `$XDG_CACHE_HOME/jaxanneal`, or else `~/.cache/jaxanneal`; a path; or False to turn the
            cache off, for `solve` and the dimod sampler too.

    >>> import tempfile, jaxanneal as ja
    >>> ja.configure_cache(tempfile.mkdtemp())
    >>> ja.anneal(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    AnnealResult(best_energy=-72, states=[64, 36])
    """
    global _configured
    _configured = folder


@contextlib.contextmanager
def caching(folder: Folder | None = None) -> Iterator[None]:
    """Use the cache in `folder` for one call. None means that of `configure_cache`, or else of the environment."""
    if folder is None:
        folder = _configured
    if folder is None:
        setting = os.environ.get(_SWITCH, "")
        folder = False if setting.lower() in _OFF else setting.lower() in ("", "1", "on", "true", "yes") or setting
    token = _for_this_call.set((_store_in(folder),))
    try:
        yield
    finally:
        _for_this_call.reset(token)


def cached_jit(static: tuple[int, ...] = (), donate: tuple[int, ...] = ()) -> Callable[[Callable], Callable]:
    """`bounded_jit`, which keeps its programs on disk inside `caching` or after `configure_cache`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        jitted = bounded_jit(static, donate)(function)

        @sheltered
        @functools.wraps(function)
        def call(*args: Any) -> Any:
            (store,) = _for_this_call.get() or (_store_in(_configured or False),)
            if store is None or not hardware().cpu or unstable.may_be_tracing():
                return jitted(*args)
            dynamic = [arg for index, arg in enumerate(args) if index not in static]
            leaves, structure = jax.tree.flatten((tuple(dynamic), {}))
            if (described := _describe_structure(structure)) is None:
                return jitted(*args)
            fixed = tuple(args[index] for index in static)
            kinds = tuple(map(_describe_leaf, leaves))
            default_device = str(jax.config.jax_default_device)  # type: ignore[attr-defined]
            name = function.__module__, function.__name__, fixed, described, kinds, float_type(), default_device

            def build() -> Compiled:
                shapes = (arg if index in static else jax.tree.map(_outline, arg) for index, arg in enumerate(args))
                return jitted.lower(*shapes).compile()

            return store.program(name, structure, build)(*dynamic)

        return call

    return decorate


class _OutsideCode(Exception):
    """A program would include code or data that its name cannot stand for."""


@functools.lru_cache(maxsize=256)
def _describe_structure(structure: PyTreeDef) -> str | None:
    """A text that only this structure has, or None if it holds anything from outside the package.

    Such a thing, like a user's `observe`, could change without the cache seeing it.
    """

    def describe(node: PyTreeDef) -> str:
        return f"{_describe_static(node.node_data())}[{','.join(map(describe, node.children()))}]"

    try:
        return describe(structure)
    except _OutsideCode:
        return None


def _describe_static(value: object) -> str:
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if type(value) in (tuple, list):
        return f"({','.join(map(_describe_static, cast(Iterable, value)))})"
    if isinstance(value, type) and value.__module__.partition(".")[0] in ("jaxanneal", "builtins"):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, Mesh) and not spans_processes(value.devices.flat):
        return f"{value.axis_names}{value.device_ids.tolist()}"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _describe_static((type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))))
    raise _OutsideCode


def _describe_leaf(leaf: Array) -> tuple[object, ...]:
    """Its type and, unless it is free to go to the default device, where it is."""
    kind = jax.typeof(leaf)
    if not getattr(leaf, "committed", False):
        return kind.shape, kind.dtype, kind.weak_type
    return kind.shape, kind.dtype, kind.weak_type, _describe_sharding(cast(jax.Array, leaf).sharding, kind.shape)


@functools.lru_cache(maxsize=1024)
def _describe_sharding(sharding: jax.sharding.Sharding, shape: tuple[int, ...]) -> str:
    devices: Iterable[Any] = sharding.device_set
    return repr((sorted(device.id for device in devices), sharding.shard_shape(shape)))


def _outline(leaf: jax.Array) -> jax.ShapeDtypeStruct:
    """What tracing needs of an array. JAX 0.12 cannot trace a loop over the very outputs of a loaded program."""
    kind = jax.typeof(leaf)
    sharding = leaf.sharding if getattr(leaf, "committed", False) else None
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=sharding, weak_type=kind.weak_type)


def _store_in(folder: Folder) -> "_Store | None":
    """The store in a folder that only this user can write to. Without one, a call is only slower."""
    if folder is False or folder == "" or not (hasattr(os, "getuid") and hardware().cpu):
        return None
    if folder is True:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxanneal")
    with contextlib.suppress(OSError, RuntimeError):
        if unstable.can_store_programs():
            path = Path(folder).expanduser().absolute()
            path.mkdir(0o700, parents=True, exist_ok=True)
            if (status := path.stat()).st_uid == os.getuid() and not status.st_mode & 0o022:
                return _open_store(path, unstable.compiler_settings())
    return None


class _Store:
    """The programs in one folder that suit this code, this machine and these settings of JAX."""

    def __init__(self, folder: Path, settings: str) -> None:
        package = Path(__file__).parents[2]
        sources = sorted((str(path), path.stat().st_mtime_ns) for path in package.rglob("*.py"))
        self.context = repr((sources, unstable.compiler_identity(jax.local_devices(backend="cpu")), settings))
        self.folder = folder
        self.loaded: dict[tuple, Compiled] = {}

    def program(self, name: tuple, inputs: PyTreeDef, build: Callable[[], Compiled]) -> Compiled:
        if (program := self.loaded.get(name)) is None:
            if len(self.loaded) >= _LOADED:
                self.loaded.clear()
            path = self.folder / (hashlib.sha256((self.context + repr(name)).encode()).hexdigest() + _SUFFIX)
            with compiling():
                program = self.loaded[name] = _read(path, inputs) or _write(path, build())
        return program


_open_store = functools.lru_cache(maxsize=4)(_Store)


def _read(path: Path, inputs: PyTreeDef) -> Compiled | None:
    """The program at `path`, or None if it is missing, damaged or cannot be loaded here."""
    with contextlib.suppress(OSError, KeyError, jax.errors.JaxRuntimeError):
        content = path.read_bytes()
        if hashlib.sha256(content[_DIGEST:]).digest() == content[:_DIGEST]:
            path.touch()
            return unstable.deserialize(pickle.loads(content[_DIGEST:]), inputs, jax.local_devices(backend="cpu"))
    return None


def _write(path: Path, program: Compiled) -> Compiled:
    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return program  # it may come from JAX's own cache, and XLA would then save it without its machine code
    with contextlib.suppress(OSError, jax.errors.JaxRuntimeError):  # XLA cannot save a sort that has already run
        content = pickle.dumps(unstable.serialize(program))
        write_atomically(path, hashlib.sha256(content).digest() + content)
        _remove_oldest(path.parent)
    return program


def _remove_oldest(folder: Path) -> None:
    """Keep the most recently used programs that fit in `_MOST_BYTES`."""
    programs = {path: path.stat() for path in folder.glob("?" * 2 * _DIGEST + _SUFFIX)}
    total = 0
    for path in sorted(programs, key=lambda path: -programs[path].st_mtime_ns):
        total += programs[path].st_size
        if total > _MOST_BYTES:
            path.unlink(missing_ok=True)
