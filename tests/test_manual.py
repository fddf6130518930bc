"""The reference is complete. Its examples and those of the other pages run as doctests."""

import ast
import builtins
import dataclasses
import doctest
import inspect
import re
import runpy
from pathlib import Path

import jaxanneal as ja

DOCS = Path(__file__).parents[1] / "docs"
HOOKS = runpy.run_path(str(DOCS / "hooks.py"))
NAMES = {name: HOOKS["look_up"](name) for names in HOOKS["topics"]().values() for name in names}


def test_the_reference_has_every_public_name():
    public = [
        *ja.__all__,
        *(f"{module}.{name}" for module in ("plot", "solving") for name in getattr(ja, module).__all__),
    ]
    assert [name for name in public if not any(f"{each}.".startswith(f"{name}.") for each in NAMES)] == []


def undefined_names(source):
    nodes = list(ast.walk(ast.parse(source)))
    defined = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    defined |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    defined |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    defined |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - defined - set(dir(builtins))


def test_every_name_has_an_example_that_can_be_pasted_into_a_new_script():
    """A doctest can use the names of its module, which a reader does not have."""
    examples = {name: doctest.DocTestParser().get_examples(thing.__doc__) for name, thing in NAMES.items()}
    sources = {name: "".join(example.source for example in each) for name, each in examples.items()}
    assert [name for name, source in sources.items() if not source] == []
    assert {name: missing for name, source in sources.items() if (missing := undefined_names(source))} == {}
    assert undefined_names("lattice(3)") == {"lattice"}


def test_the_docstrings_of_every_class_name_all_its_fields():
    def fields(cls):
        declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        return [*(field.name for field in declared), *getattr(cls, "_fields", ())]

    def is_named(field, cls):
        text = "".join(base.__doc__.partition(">>>")[0] for base in cls.__mro__ if base.__doc__)
        return re.search(rf"`[^`\n]*\b{field}\b[^`\n]*`|^ +(\w+, )*{field}(, \w+)*:", text, re.M)

    classes = {name: thing for name, thing in NAMES.items() if inspect.isclass(thing)}
    public = ((name, field) for name, cls in classes.items() for field in fields(cls))
    assert " ".join(f"{name}.{field}" for name, field in public if not is_named(field, classes[name])) == ""


def test_every_picture_is_on_a_page():
    text = "".join(page.read_text(encoding="utf-8") for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"])
    assert set(re.findall(r"pictures/([\w-]+\.png)", text)) == {path.name for path in (DOCS / "pictures").iterdir()}
