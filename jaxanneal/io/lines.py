"""The meaningful lines of a text file, with their numbers for error messages."""

import collections
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
from xopen import xopen

from jaxanneal.io import foreign

SAVE_AS_UTF8 = "this is not UTF-8 text; save it as UTF-8"
COMMENT_MARKS = ("#", "%", "//")
# In characters.
_LONGEST_LINE = 2**26
_BLOCK = 2**20  # read at once
_PEEKED = 2**18  # from which the format is detected


class FormatError(ValueError):
    r"""A file that cannot be read. The message names the file, the line and the cause.

    >>> import pathlib, jaxanneal as ja
    >>> _ = pathlib.Path("short.gset").write_text("3 2\n1 2 1\n")
    >>> try:
    ...     ja.io.read("short.gset")
    ... except ja.io.FormatError as error:
    ...     print(error)
    short.gset, line 2: the file ends after 1 of the 2 entries in its header; it is truncated
    """


class Lines:
    """An iterator over stripped lines, leaving out comments and blank lines. `number` is that of the latest."""

    def __init__(self, name: str, stream: TextIO) -> None:
        self.name = name
        self.skips_nul = False  # whether NUL characters are dropped; otherwise they show that the file is not text
        self.number = 0
        self._stream = stream
        self.comment = re.compile(r"#|%|//|^[cC]\b")
        self._ahead: collections.deque[str] = collections.deque()

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        for line in self.verbatim():
            if text := self.meaning(line):
                return text
        raise StopIteration

    def meaning(self, line: str) -> str:
        return self.comment.split(line.strip(), maxsplit=1)[0].rstrip()

    @property
    def suffix(self) -> str:
        """The ending of the file's name that may tell its format."""
        return suffix_of(self.name)

    def peek(self) -> list[str]:
        """The next lines as they are, which are still to be read: the whole of a small file."""
        self._fill(_PEEKED)
        return list(self._ahead)

    def verbatim(self) -> Iterator[str]:
        """The remaining lines as they are."""
        while self._fill():
            self.number += 1
            yield self._ahead.popleft()

    def take(self, most: int | None = None) -> list[str]:
        """Many lines as they are, for NumPy to read at once. There are none only at the end."""
        self._fill()
        if most is not None and most < len(self._ahead):
            block = [self._ahead.popleft() for _ in range(most)]
        else:
            block = list(self._ahead)
            self._ahead = collections.deque()
        self.number += len(block)
        return block

    def numbers_of(self, block: list[str]) -> np.ndarray:
        """The line numbers of the block that was just taken."""
        return np.arange(self.number - len(block), self.number) + 1

    def meant_in(self, block: list[str]) -> tuple[list[str], np.ndarray]:
        """That block without its comments and blank lines, and the numbers of those that are left."""
        texts = list(map(self.meaning, block))
        return list(filter(None, texts)), self.numbers_of(block)[list(map(bool, texts))]

    def expect(self, what: str) -> str:
        """The next line, which must exist."""
        for line in self:
            return line
        raise self.error(f"the file ends before {what}; it is {'truncated' if self.number else 'empty'}")

    def error(self, cause: str, number: int | None = None) -> FormatError:
        cause = SAVE_AS_UTF8 if "\\udc" in cause else cause  # how `quote` shows a byte that is not UTF-8
        return FormatError(f"{self.name}, line {max(number or self.number, 1)}: {cause}")

    def check_text(self, text: str, number: int) -> None:
        """Refuse a name that was not UTF-8. Such bytes do no harm in a comment."""
        if not text.isascii() and re.search("[\udc80-\udcff]", text):
            raise self.error(SAVE_AS_UTF8, number)

    def _fill(self, size: int = _BLOCK) -> bool:
        if not self._ahead and (text := self._read_lines(size)):
            if self.skips_nul:
                text = text.replace("\0", "")
            if "\0" in text or len(text) >= size + _LONGEST_LINE:
                raise self.error(SAVE_AS_UTF8, self.number + 1 + text.partition("\0")[0].count("\n"))
            self._ahead.extend(text.removesuffix("\n").split("\n"))
        return bool(self._ahead)

    def _read_lines(self, size: int) -> str:
        """So many characters, and the rest of the last line."""
        try:
            return self._stream.read(size) + self._stream.readline(_LONGEST_LINE)
        except Exception as error:  # each library of compression has errors of its own
            raise self.error(f"the data is truncated or damaged ({error})") from None


def quote(text: str) -> str:
    """A file's own words, cut short and with control characters escaped."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def suffix_of(name: str) -> str:
    """The ending of a file's name, without that of its compression or `.txt`."""
    return Path(re.sub(r"(\.txt)?(\.gz|\.xz|\.bz2|\.zst)?$", "", name.lower(), count=1)).suffix


@contextlib.contextmanager
def open_lines(path: str | os.PathLike[str]) -> Iterator[Lines]:
    """Open a text file that may be compressed with gzip, xz, bzip2 or zstd."""
    # A file that is opened by its descriptor has no name, so xopen goes by its content. Browsers unpack a `.gz`.
    with open(path, "rb") as named, open(named.fileno(), "rb", closefd=False) as raw:
        if cause := foreign.by_first_bytes(raw.peek(16)):
            raise FormatError(f"{os.fspath(path)}: {cause}")
        with xopen(raw, "rt", threads=0, encoding="utf-8-sig", errors="surrogateescape") as stream:
            yield Lines(os.fspath(path), stream)


class Numbers:
    """The rest of a file's numbers, which are taken in order. Memory follows the file, not what its header claims."""

    def __init__(self, lines: Lines, words: Sequence[str] = ()) -> None:
        """`words` are the rest of the line that was read last."""
        self._lines = lines
        self._places = np.full(len(words), lines.number)  # the line of each number that has been read ahead
        self._values = self._parse(list(words), self._places)
        self._line = lines.number  # that of the last number taken

    def take(self, count: int, what: str) -> np.ndarray:
        if self.available(count) < count:
            state = "truncated" if self._lines.number else "empty"
            raise self._lines.error(f"the file ends before the end of {what}; it is {state}")
        taken, self._values = self._values[:count], self._values[count:]
        if count:
            self._line = int(self._places[count - 1])
        self._places = self._places[count:]
        return taken

    def whole(self, count: int, what: str, least: int, most: int) -> np.ndarray:
        """`count` whole numbers from `least` to `most`."""
        values = self.take(count, what)
        for value in values[(values < least) | (values > most) | (values != np.floor(values))][:1]:
            raise self.error(f"{what} must be a whole number from {least:,} to {most:,}, not {value:.15g}")
        return values.astype(int)

    def count(self, what: str, least: int, most: int) -> int:
        """One whole number from `least` to `most`."""
        return int(self.whole(1, what, least, most)[0])

    def available(self, wanted: int) -> int:
        """How many numbers are left, if that is under `wanted`. Otherwise `wanted`."""
        values = [self._values]
        places = [self._places]
        total = len(self._values)
        while total < wanted and (block := self._lines.take()):
            texts, numbers = self._lines.meant_in(block)
            rows = [text.split() for text in texts]
            places.append(np.repeat(numbers, list(map(len, rows))))
            values.append(self._parse([word for row in rows for word in row], places[-1]))
            total += len(values[-1])
        if len(values) > 1:
            self._values = np.concatenate(values)
            self._places = np.concatenate(places)
        return min(total, wanted)

    def check_ended(self, what: str) -> None:
        if self.available(1):
            raise self._lines.error(f"there are more numbers after {what}; correct the counts", self._places[0])

    def error(self, cause: str) -> ValueError:
        """An error at the line of the last number taken."""
        return self._lines.error(cause, self._line)

    def _parse(self, words: list[str], places: np.ndarray) -> np.ndarray:
        """The words as finite numbers. Words that fail are halved until the one at fault is found."""
        with contextlib.suppress(ValueError):
            if np.isfinite(values := np.array(words, float)).all():
                return values
        if len(words) == 1:
            raise self._lines.error(f"expected a finite number, found {quote(words[0])}", places[0])
        half = len(words) // 2
        return np.r_[self._parse(words[:half], places[:half]), self._parse(words[half:], places[half:])]
