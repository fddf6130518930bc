"""A stream of numbers in which line breaks mean nothing, as in QAPLIB and UAI files."""

import contextlib
from collections.abc import Sequence

import numpy as np

from jaxanneal.io.lines import Lines, quote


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
