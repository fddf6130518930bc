import subprocess
import sys

import pytest

import jaxanneal as ja

SCRIPT = """
import os, sys, jax
before = dict(jax.config.values), dict(os.environ)
import jaxanneal as ja
assert before == (dict(jax.config.values), dict(os.environ))
assert not {"matplotlib", "dimod"} & set(sys.modules)
ja.maxcut(1, graph=ja.graphs.lattice(5))
os.environ["XLA_FLAGS"] = "--xla_cpu_prefer_vector_width=256"
ja.configure_cpu(3)  # this would be too late had anything above started a backend
assert len(jax.devices("cpu")) == 3 and "=512" not in os.environ["XLA_FLAGS"]
"""


def test_importing_has_no_side_effects():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


def test_configuring_too_late_warns():
    ja.energy(ja.qubo([[1]]), [1])
    with pytest.warns(UserWarning, match="already started"):
        ja.configure_cpu(7)


def test_every_public_name_is_documented():
    assert all(getattr(ja, name).__doc__ for name in ja.__all__)
