"""Programmes in CPLEX's LP format, as CPLEX, Gurobi, HiGHS, OR-Tools, PuLP, Pyomo and dimod write it."""

import math

from jaxanneal.io.formats.programmes.draft import Draft, Programme
from jaxanneal.io.formats.programmes.lp_tokens import Tokens
from jaxanneal.io.lines import Lines, quote

_SECTIONS = {
    **dict.fromkeys(("min", "minimize", "minimise", "minimum"), "min"),
    **dict.fromkeys(("max", "maximize", "maximise", "maximum"), "max"),
    **dict.fromkeys(("subject to", "such that", "st", "st.", "s.t.", "lazy constraints", "user cuts"), "rows"),
    **dict.fromkeys(("bounds", "bound"), "bounds"),
    **dict.fromkeys(("binary", "binaries", "bin"), "binary"),
    **dict.fromkeys(("general", "generals", "gen", "integer", "integers", "int"), "general"),
    **dict.fromkeys(("semi", "semis"), "semi-continuous variables"),
    "sos": "special ordered sets",
    "general constraints": "general constraints",
    "pwlobj": "piecewise linear objectives",
    "pwl": "piecewise linear functions",
    "scenario": "scenarios",
    "end": "end",
}
_INFINITY = ("inf", "infinity")
_FLIPPED = {"<": ">", ">": "<", "=": "="}
Terms = list[tuple[int, float]]


def read_lp(lines: Lines, maximize: bool) -> Programme:
    reader = _Reader(lines)
    reader.read()
    return reader.draft.problem("lp", maximize)


class _Reader:
    def __init__(self, lines: Lines) -> None:
        self.tokens = Tokens(lines)
        self.draft = Draft(lines)
        self.binary: list[int] = []
        self.in_a_list = False
        self.list_is_indented = False

    def read(self) -> None:
        tokens = self.tokens
        draft = self.draft
        if _SECTIONS.get(tokens.peek().text.lower()) not in ("min", "max"):
            raise tokens.unexpected("Minimize or Maximize")
        draft.maximise = _SECTIONS[tokens.take().text.lower()] == "max"
        self._objective()
        while (section := self._take_section()) != "end":
            self.in_a_list = section in ("binary", "general")
            while self._section() is None:
                self._statement(section)
        if tokens.peek().kind != "end":
            raise tokens.unexpected("nothing after End")
        for column in self.binary:
            draft.lower[column] = max(draft.lower[column], 0)
            draft.upper[column] = min(draft.upper[column], 1)

    def _statement(self, section: str) -> None:
        if self.tokens.peek().kind == "end":
            raise self.tokens.unexpected("End")
        if section == "rows":
            self._row()
        elif section == "bounds":
            self._bound()
        elif self.in_a_list:
            name = self.tokens.expect("name", "the name of a variable")
            self.list_is_indented = name.column > 0 and (name.first or self.list_is_indented)
            column = self.draft.column(name.text)
            self.draft.integer[column] = True
            if section == "binary":
                self.binary.append(column)
        else:
            raise self.tokens.error(f"{section} are not supported; write them as rows on integer variables")

    def _section(self) -> tuple[str, int] | None:
        """The section that the next tokens open, and how many they are. A variable may be called `bin` or `end` too."""
        token = self.tokens.peek()
        if token.kind != "name":
            return None
        after = self.tokens.peek(1)
        if not after.first and (section := _SECTIONS.get(f"{token.text} {after.text}".lower())):
            return section, 2
        section = _SECTIONS.get(token.text.lower())
        if section is None or (after.text == ":" and section != "rows"):
            return None
        if section.startswith("semi") and (after.text + self.tokens.peek(2).text).lower() == "-continuous":
            return section, 3
        if after.text == ":":
            return (section, 2) if self.tokens.peek(2).first else None
        if (column := self.draft.columns.get(token.text)) is None or after.kind == "end":
            return section, 1
        if not self.in_a_list:
            return (section, 1) if token.first and after.first else None
        stands_out = self.list_is_indented and not token.column
        return (section, 1) if stands_out or self.draft.integer[column] else None

    def _take_section(self) -> str:
        if (found := self._section()) is None:
            raise self.tokens.unexpected("End" if self.tokens.peek().kind == "end" else "a sign or a section")
        if found[0] in ("min", "max"):
            raise self.tokens.error("the file has a second objective, which is not supported")
        for _ in range(found[1]):
            last = self.tokens.take()
        level, after = self.tokens.peek(), self.tokens.peek(1)
        if last.text.lower() == "constraints" and level.kind == "number" and not level.first and after.first:
            self.tokens.take()  # Gurobi's level of laziness
        return found[0]

    def _label(self) -> str | None:
        if self.tokens.peek(1).text != ":" or self.tokens.peek().kind not in ("name", "number"):
            return None
        name = self.tokens.take().text
        self.tokens.take()
        return name

    def _objective(self) -> None:
        tokens = self.tokens
        if (tokens.peek().text + tokens.peek(1).text).lower() == "multi-":
            raise tokens.error("several objectives are not supported")
        tokens.skip(":")
        self._label()
        if tokens.peek().first and self._section() is not None:
            return
        terms, self.draft.offset = self._sum(in_objective=True)
        for column, coefficient in terms:
            self.draft.costs[column] += coefficient

    def _sum(self, in_objective: bool = False) -> tuple[Terms, float]:
        """The linear terms and the constant of a sum. The objective's products go straight into the draft."""
        tokens = self.tokens
        terms = []
        constant = 0.0
        while True:
            sign = self._sign()
            if tokens.peek().text == "[":
                if not in_objective:
                    raise tokens.error("this row is quadratic, but only linear rows are supported")
                self._products(sign)
            elif tokens.peek().kind == "number":
                coefficient = self.draft.coefficient(sign * float(tokens.take().text))
                if self._name_follows():
                    terms.append((self.draft.column(tokens.take().text), coefficient))
                else:
                    constant += coefficient
            else:
                terms.append((self.draft.column(tokens.expect("name", "a term").text), sign))
            if tokens.peek().kind != "sign":
                return terms, constant

    def _name_follows(self) -> bool:
        """Whether the number just taken is a coefficient. If not, it is a constant."""
        token = self.tokens.peek()
        if token.kind != "name" or self.tokens.peek(1).text == ":":
            return False
        return self._section() is None or not (token.first or token.text.lower() in ("subject", "such"))

    def _products(self, sign: float) -> None:
        """`[ 2 x * y - 4 y ^ 2 ] / 2`."""
        tokens = self.tokens
        tokens.take()
        products: list[tuple[int, int, float]] = []
        while not tokens.peek().text.startswith("]"):
            if products and tokens.peek().kind != "sign":
                raise tokens.unexpected("a sign or ]")
            coefficient = self._sign() * (float(tokens.take().text) if tokens.peek().kind == "number" else 1)
            first = second = self.draft.column(tokens.expect("name", "a variable").text)
            if tokens.skip("*"):
                second = self.draft.column(tokens.expect("name", "a variable").text)
            elif not (tokens.skip("^") and tokens.skip("2")):
                raise tokens.unexpected("* or ^ 2")
            products.append((first, second, self.draft.coefficient(coefficient)))
        if tokens.take().text.endswith("/"):
            if tokens.peek().kind != "number" or float(tokens.peek().text) != 2:
                raise tokens.unexpected("2")
            sign /= float(tokens.take().text)
        for first, second, coefficient in products:
            self.draft.products.add(first, second, sign * coefficient)

    def _row(self) -> None:
        tokens = self.tokens
        name = self._label() or f"R{len(self.draft.row_names) + 1}"
        limits = []
        if self._starts_with_a_limit():
            value = self._number()
            limits.append((_FLIPPED[self._relation()], value))
        terms, constant = ([], 0.0) if tokens.peek().kind == "relation" else self._sum()
        if not limits or tokens.peek().kind == "relation":
            limits.append((self._relation(), self._number()))
        if tokens.peek().text == "->":
            raise tokens.error(f"the row {quote(name)} is an indicator constraint, which is not supported")
        if not (tokens.peek().first or tokens.peek(1).text == ":" or self._section()):
            raise tokens.error(f"the row {quote(name)} goes on after its bound; put every variable on the left")
        lower = max([value for relation, value in limits if relation != "<"], default=-math.inf)
        upper = min([value for relation, value in limits if relation != ">"], default=math.inf)
        row = self.draft.add_row(name, lower - constant, upper - constant)
        for column, coefficient in terms:
            self.draft.entries.add(row, column, coefficient)

    def _starts_with_a_limit(self) -> bool:
        """Whether the row is like `2 <= x + y <= 5`. One with no variable, such as `0 <= 5`, is not."""
        peek = self.tokens.peek
        start = int(peek().kind == "sign")
        if not self._is_number(start) or peek(start + 1).kind != "relation":
            return False
        later = start + 2 + (peek(start + 2).kind == "sign")
        return not (self._is_number(later) and peek(later + 1).first)

    def _bound(self) -> None:
        tokens = self.tokens
        limits = []
        if tokens.peek().kind == "sign" or self._is_number(0):
            value = self._number()
            limits.append((_FLIPPED[self._relation()], value))
        column = self.draft.column(tokens.expect("name", "the name of a variable").text)
        if not limits and tokens.peek().text.lower() == "free":
            tokens.take()
            limits = [(">", -math.inf), ("<", math.inf)]
        elif not limits or tokens.peek().kind == "relation":
            limits.append((self._relation(), self._number()))
        for relation, value in limits:
            if relation != "<":
                self.draft.lower[column] = value
            if relation != ">":
                self.draft.upper[column] = value

    def _relation(self) -> str:
        text = self.tokens.expect("relation", "a sign, <=, >= or =").text
        return "<" if "<" in text else ">" if ">" in text else "="

    def _sign(self) -> float:
        sign = 1.0
        while self.tokens.peek().kind == "sign":
            sign *= -1 if self.tokens.take().text == "-" else 1
        return sign

    def _is_number(self, later: int) -> bool:
        token = self.tokens.peek(later)
        return token.kind == "number" or (token.text.lower() in _INFINITY and token.text not in self.draft.columns)

    def _number(self) -> float:
        sign = self._sign()
        if self.tokens.peek().kind != "number" and self.tokens.peek().text.lower() not in _INFINITY:
            raise self.tokens.unexpected("a number")
        return sign * float(self.tokens.take().text)
