"""Writing a file whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
from pathlib import Path


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a pipe, a device or a file that this process was given open, none of which may be replaced."""
    for descriptor in 1, 2:
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return True
    given = os.path.abspath(path).startswith(("/dev/fd/", "/proc/self/fd/"))
    return Path(path).exists() and (given or not Path(path).is_file())


def is_read_only(path: Path) -> bool:
    """Whether an existing file is protected. A rename would ignore that, and so would the superuser."""
    return path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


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
    if is_read_only(target):
        raise PermissionError(errno.EACCES, "the file is read-only")
    draft = target.with_name(f".jaxanneal-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
