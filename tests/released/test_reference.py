"""What the manual of 5d27a08 shows keeps working. `reference.json` lists each name with its arguments and members."""

import inspect
import json
import operator
from pathlib import Path

import pytest

import jaxanneal as ja

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())


@pytest.mark.parametrize("name", REFERENCE)
def test_a_released_name_keeps_its_arguments_and_members(name):
    positional, keywords, members = REFERENCE[name]
    thing = operator.attrgetter(name)(ja)
    if positional or keywords:
        parameters = inspect.signature(thing).parameters
        assert list(parameters)[: len(positional)] == positional and set(keywords) <= set(parameters)
    assert set(members) <= {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}
