"""Writing a file whole or not at all."""

import os
import shutil
import tempfile
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path`, or the one that it links to. A failure leaves the old file as it was."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
        Path(path).write_bytes(content)
        return
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".jaxanneal-") as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
