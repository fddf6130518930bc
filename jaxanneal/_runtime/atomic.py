"""Writing a file whole or not at all."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_PREFIX = ".jaxanneal-"  # of the folder in which a file is drafted


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a pipe, a device or a file that this process was given open, none of which may be replaced."""
    for descriptor in 1, 2:
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return True
    given = os.path.abspath(path).startswith(("/dev/fd/", "/proc/self/fd/"))
    return Path(path).exists() and (given or not Path(path).is_file())


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path`, or the one that it links to. A failure leaves the old file as it was."""
    try:
        if is_stream(path):
            with open(path, "ab") as stream:
                stream.write(content)
        else:
            _replace(Path(path).resolve(), content)
    except OSError as error:  # it would name the draft, or no file
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def _replace(target: Path, content: bytes) -> None:
    _remove_abandoned(target.parent)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=_PREFIX) as folder, _locked(folder):
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextlib.contextmanager
def _locked(folder: str | Path) -> Iterator[bool]:
    """Try to lock a folder, and say whether that worked. The system frees the lock even if the process is killed."""
    with contextlib.ExitStack() as stack:
        try:
            import fcntl  # Windows has none

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (ImportError, OSError):
            is_locked = False
        else:
            is_locked = True
        yield is_locked


def _remove_abandoned(parent: Path) -> None:
    """Remove the drafts of processes that were killed. A live process locks its folder before it writes in it."""
    for folder in parent.glob(_PREFIX + "?" * 8):
        with contextlib.suppress(OSError):
            drafts = list(folder.iterdir())
            if len(drafts) == 1 or (not drafts and time.time() - folder.stat().st_mtime > 60):
                with _locked(folder) as is_free:
                    if is_free:
                        shutil.rmtree(folder)
