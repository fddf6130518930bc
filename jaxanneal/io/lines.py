"""The meaningful lines of a text file, with their numbers for error messages."""

import contextlib
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

_COMMENT = re.compile(r"#|%|//|^[cC]\b")
_LONGEST_LINE = 2**26


class FormatError(ValueError):
    """A file that cannot be read. The message names the file, the line and the cause."""


class Lines:
    """An iterator over stripped lines, leaving out comments and blank lines. `number` is that of the latest."""

    def __init__(self, name: str, stream: TextIO) -> None:
        self.name, self.number, self._stream = name, 0, stream
        self._verbatim = self.verbatim()

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        for line in self._verbatim:
            if text := _COMMENT.split(line.strip(), maxsplit=1)[0].rstrip():
                return text
        raise StopIteration

    @property
    def suffix(self) -> str:
        """The ending of the file's name that may tell its format."""
        return Path(self.name.lower().removesuffix(".gz").removesuffix(".txt")).suffix

    def verbatim(self) -> Iterator[str]:
        """The remaining lines as they are."""
        while line := self._stream.readline(_LONGEST_LINE):
            self.number += 1
            if "\0" in line or len(line) == _LONGEST_LINE:
                raise self.error("this is not lines of UTF-8 text; save the file as plain text")
            yield line

    def expect(self, what: str) -> str:
        """The next line, which must exist."""
        for line in self:
            return line
        raise self.error(f"the file ends before {what}; it is {'truncated' if self.number else 'empty'}")

    def error(self, cause: str, number: int | None = None) -> FormatError:
        return FormatError(f"{self.name}, line {max(number or self.number, 1)}: {cause}")


def quote(text: str) -> str:
    """A file's own words, cut short and with control characters escaped."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


@contextlib.contextmanager
def open_lines(path: str | os.PathLike[str]) -> Iterator[Lines]:
    """Open a file that may be gzipped."""
    with open(path, "rb") as raw:
        source = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        with io.TextIOWrapper(source, encoding="utf-8-sig", errors="replace") as stream:
            lines = Lines(os.fspath(path), stream)
            try:
                yield lines
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise lines.error(f"the gzip data is truncated or damaged ({error})") from None
