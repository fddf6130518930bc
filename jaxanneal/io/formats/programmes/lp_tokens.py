"""The words of an LP file, with a look at the next few."""

import collections
import re
from collections.abc import Iterator
from typing import NamedTuple

from jaxanneal.io.lines import FormatError, Lines, quote

# A name may hold an index in brackets, as in x[0] or y(a,-1), in which an operator is part of the name.
_TOKEN = re.compile(
    r"""
      (?P<number> (?:[0-9]+\.?[0-9]*|\.[0-9]+) (?:[eE][-+]?[0-9]+)? )
    | (?P<relation> <=? | =< | >=? | => | ==? )
    | (?P<sign> \+ | -(?!>) )
    | (?P<mark> -> | \]\s*/ | [][*^:;] )
    | (?P<name> (?: \([^\s()]*\) | [^][\s<>=+*^:;-] ) (?: \[[^][\s]*\] | \([^\s()]*\) | [^][\s<>=+*^:;-] )* )
    """,
    re.VERBOSE,
)
_COMMENT = re.compile(r"\\.*|^\s*(//|[#%](\s|$)).*")


class Token(NamedTuple):
    """`kind` is a group of `_TOKEN`, or "end" after the last. `column` counts from 0, and `first` is of its line."""

    kind: str
    text: str
    line: int
    column: int
    first: bool


class Tokens:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._source = self._read()
        self._ahead: collections.deque[Token] = collections.deque()

    def peek(self, later: int = 0) -> Token:
        while len(self._ahead) <= later:
            self._ahead.append(next(self._source))
        return self._ahead[later]

    def take(self) -> Token:
        return self._ahead.popleft() if self._ahead else next(self._source)

    def skip(self, text: str) -> bool:
        """Take the next token if it is `text`, and say whether it was."""
        return self.peek().text == text and bool(self.take())

    def expect(self, kind: str, what: str) -> Token:
        if self.peek().kind != kind:
            raise self.unexpected(what)
        return self.take()

    def unexpected(self, what: str) -> FormatError:
        token = self.peek()
        if token.kind == "end":
            return self.error(f"the file ends before {what}; it is {'truncated' if self._lines.number else 'empty'}")
        return self.error(f"expected {what}, found {quote(token.text)}")

    def error(self, cause: str) -> FormatError:
        return self._lines.error(cause, self.peek().line)

    def _read(self) -> Iterator[Token]:
        for line in self._lines.verbatim():
            for place, found in enumerate(_TOKEN.finditer(_COMMENT.sub("", line))):
                yield Token(found.lastgroup or "", found[0], self._lines.number, found.start(), not place)
        while True:
            yield Token("end", "", self._lines.number, 0, True)
