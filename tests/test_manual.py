"""The reference is current and complete. Its examples and those of the other pages run as doctests."""

import ast
import builtins
import doctest
import inspect
import re
import runpy
from pathlib import Path

import jaxanneal as ja

DOCS = Path(__file__).parents[1] / "docs"
API = runpy.run_path(str(DOCS / "make_api.py"))
NAMES = " ".join(API["TOPICS"].values()).split()


def test_the_reference_is_current_and_has_every_public_name():
    pages = API["pages"]()
    stale = [path for path, text in pages.items() if (DOCS / path).read_text(encoding="utf-8") != text]
    assert not stale, "run python docs/make_api.py"
    assert [name for name in ja.__all__ if not re.search(rf"^## {name}\b", "".join(pages.values()), re.M)] == []


def undefined_names(source):
    nodes = list(ast.walk(ast.parse(source)))
    defined = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    defined |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    defined |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    defined |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - defined - set(dir(builtins))


def test_every_name_has_an_example_that_can_be_pasted_into_a_new_script():
    """A doctest can use the names of its module, which a reader does not have."""
    examples = {name: doctest.DocTestParser().get_examples(API["look_up"](name).__doc__) for name in NAMES}
    sources = {name: "".join(example.source for example in each) for name, each in examples.items()}
    assert [name for name, source in sources.items() if not source] == []
    assert {name: missing for name, source in sources.items() if (missing := undefined_names(source))} == {}
    assert undefined_names("lattice(3)") == {"lattice"}


def test_the_reference_names_every_field_of_every_class():
    classes = {name: thing for name in NAMES if inspect.isclass(thing := API["look_up"](name))}
    del classes["solving.Search"]  # most of its fields are the budget loop's own
    missing = [
        f"{name}.{field}"
        for name, cls in classes.items()
        for field in API["field_names"](cls)
        if not re.search(rf"`[^`\n]*\b{field}\b[^`\n]*`", API["entry"](name))
    ]
    assert missing == []


def test_every_picture_is_on_a_page():
    text = "".join(page.read_text(encoding="utf-8") for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"])
    assert set(re.findall(r"pictures/([\w-]+\.png)", text)) == {path.name for path in (DOCS / "pictures").iterdir()}
