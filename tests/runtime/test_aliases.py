"""What has been released keeps importing. `released.json` lists it for the release 30fb402."""

import functools
import importlib
import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import jaxanneal as ja

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def find(dotted):
    return functools.reduce(getattr, dotted.split("."), ja)


def test_every_released_module_imports_and_has_its_public_names():
    for path, names in RELEASED["modules"].items():
        module = importlib.import_module(path)
        assert [name for name in names if not hasattr(module, name)] == [], path


def test_every_name_in_the_released_reference_keeps_its_arguments_and_members():
    for name, (positional, keywords, members) in RELEASED["reference"].items():
        thing = find(name)
        parameters = inspect.signature(thing).parameters
        assert list(parameters)[: len(positional)] == positional and set(keywords) <= set(parameters), name
        assert set(members) <= {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}, name


def test_an_old_path_gives_the_same_object_however_it_is_imported():
    script = """
import jaxanneal.estimates, jaxanneal as ja
from jaxanneal.learning.training import fit
from jaxanneal.learning import restricted
from jaxanneal.observables import *
from jaxanneal.cli.methods import METHODS
assert (ja.estimates.estimate, fit, restricted.rbm) == (ja.estimate, ja.fit, ja.rbm)
assert magnetisation is ja.observables.magnetisation and "anneal" in METHODS
assert ja.devices.configure_cpu is ja.configure_cpu and ja.reweighting.Curves
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_pickle_that_names_an_old_path_loads():
    assert pickle.loads(b"cjaxanneal.learning.statistics\nExact\n)R.") == ja.Exact()


def test_other_paths_and_names_are_still_missing():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("jaxanneal.sweeps.nothing")
    assert not hasattr(importlib.import_module("jaxanneal.estimates"), "nothing") and not hasattr(ja, "nothing")
