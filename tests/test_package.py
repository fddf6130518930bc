import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import jaxanneal as ja

DOCS = Path(__file__).parents[1] / "docs"
SCRIPT = """
import os, sys, jax, pytest
before = dict(jax.config.values), dict(os.environ)
import jaxanneal as ja
from jaxanneal import *
assert before == (dict(jax.config.values), dict(os.environ))
assert not {"matplotlib", "dimod"} & set(sys.modules)
ja.maxcut(1, graph=ja.graphs.lattice(5))
sys.modules["matplotlib"] = sys.modules["dimod"] = None
for extra, module in {"plot": "jaxanneal.plot", "dimod": "jaxanneal.interop.dimod"}.items():
    with pytest.raises(ImportError, match=f"pip install 'jaxanneal.{extra}.'"):
        __import__(module)
os.environ["XLA_FLAGS"] = "--xla_cpu_prefer_vector_width=256"
ja.configure_cpu(3)  # this would be too late had anything above started a backend
assert len(jax.devices("cpu")) == 3 and "=512" not in os.environ["XLA_FLAGS"]
"""


def test_importing_has_no_side_effects_and_a_missing_extra_is_named():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


def test_configuring_too_late_warns():
    ja.energy(ja.qubo([[1]]), [1])
    with pytest.warns(UserWarning, match="already started"):
        ja.configure_cpu(7)


def test_the_reference_is_current_and_has_every_public_name():
    pages = runpy.run_path(str(DOCS / "make_api.py"))["pages"]()
    stale = [path for path, text in pages.items() if (DOCS / path).read_text(encoding="utf-8") != text]
    assert not stale, "run python docs/make_api.py"
    assert [name for name in ja.__all__ if not re.search(rf"^## {name}\b", "".join(pages.values()), re.M)] == []
