import inspect
import re
import subprocess
import sys

import pytest

import jaxanneal as ja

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


FIRST_USE = """
import os, sys, traceback
import jax, jaxanneal as ja

for name in sys.argv[1:]:
    if not os.fork():  # no backend has started, so a fork is safe, and spares importing JAX again
        try:
            getattr(ja, name)
        except AttributeError:
            traceback.print_exc()
        os._exit(0)
    os.wait()
"""


@pytest.mark.slow
def test_each_public_module_can_be_the_first_name_that_a_script_uses():
    """Names load lazily, so one that works after the others may still fail alone."""
    modules = [name for name in ja.__all__ if inspect.ismodule(getattr(ja, name))]
    script = subprocess.run([sys.executable, "-c", FIRST_USE, *modules, "nothing"], capture_output=True, text=True)
    assert "observables" in modules and re.findall(r"^AttributeError: .*?(\w+)'?$", script.stderr, re.M) == ["nothing"]
