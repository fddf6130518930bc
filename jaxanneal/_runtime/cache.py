"""When and where JAX's cache keeps compiled programs for later processes.

JAX names each program by its code, so an upgrade or an edit can never run an old one.
"""

import contextlib
import contextvars
import os
from collections.abc import Iterator
from pathlib import Path

import jax
import platformdirs

from jaxanneal._runtime import jax_cache

_SUBFOLDER = "compiled-programs"  # JAX deletes old entries, so it never gets a folder with the user's files in it
_SWITCH = "JAXANNEAL_CACHE"
_ON = ("", "1", "on", "true", "yes")
_OFF = ("0", "off", "false", "no")

Folder = bool | str | os.PathLike[str]

_configured: Folder | None = None  # what `configure_cache` was given
_for_this_call: contextvars.ContextVar[Folder | None] = contextvars.ContextVar("folder", default=None)
_in_own_program: contextvars.ContextVar[bool] = contextvars.ContextVar("in_own_program", default=False)


def configure_cache(folder: Folder = True) -> None:
    """Keep every compiled program on disk for later processes, also those of `fit` and of your own `jit`.

    Without this call, `solve` and the dimod sampler keep only the library's own programs. If you have given JAX a
    `jax_compilation_cache_dir`, that cache is used in place of this one, with your settings.

    Args:
        folder: True for your platform's folder of caches, such as `~/.cache/jaxanneal`; a path; or False to turn the
            cache off, for `solve` and the dimod sampler too. A folder that others can write to is not used.

    >>> import tempfile, jaxanneal as ja
    >>> ja.configure_cache(tempfile.mkdtemp())
    >>> ja.anneal(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    AnnealResult(best_energy=-72, states=[64, 36])
    """
    global _configured
    _configured = folder
    jax_cache.offer_folder(_folder_in_use)
    if folder and not jax_cache.is_set_up_by_user():
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@contextlib.contextmanager
def caching(folder: Folder | None = None) -> Iterator[None]:
    """Use the cache in `folder` for one call. None means that of `configure_cache`, or else of the environment."""
    jax_cache.offer_folder(_folder_in_use)
    choices = folder, _configured, _from_environment()
    token = _for_this_call.set(next(choice for choice in choices if choice is not None))
    try:
        yield
    finally:
        _for_this_call.reset(token)


def is_caching() -> bool:
    """Whether the caller is inside `caching`, with a folder."""
    return bool(_for_this_call.get())


@contextlib.contextmanager
def own_program() -> Iterator[None]:
    """Around a call of a program that has none of the user's code or data in it. `caching` keeps only those."""
    token = _in_own_program.set(True)
    try:
        with jax_cache.keeping_quick_programs():
            yield
    finally:
        _in_own_program.reset(token)


def _from_environment() -> Folder:
    setting = os.environ.get(_SWITCH, "")
    if setting.lower() in _ON + _OFF:
        return setting.lower() in _ON
    return setting


def _folder_in_use() -> Path | None:
    """The folder for the program that this thread is about to compile. Without one, a call is only slower."""
    folder = _configured if _for_this_call.get() is None else _for_this_call.get()
    if not folder or not (_configured or _in_own_program.get()):
        return None
    with contextlib.suppress(OSError, RuntimeError):
        parent = platformdirs.user_cache_path("jaxanneal") if folder is True else Path(folder).expanduser().absolute()
        for path in parent, parent / _SUBFOLDER:
            path.mkdir(0o700, parents=True, exist_ok=True)
            if not jax_cache.is_private(path):
                return None
        return parent / _SUBFOLDER
    return None
