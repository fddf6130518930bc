"""The drivers lower for GPUs and TPUs, on the sweeps that those would pick. Nothing here runs on one."""

import jax
import numpy as np
import pytest

import jaxanneal as ja
from tests import truth

GLASS, ROWS = truth.glass(300, density=0.02), np.eye(6)
CALLS = {
    "anneal": lambda key: ja.anneal(key, GLASS, sweeps=10),
    "anneal, dense": lambda key: ja.anneal(key, ja.ising(np.ones((300, 300))), sweeps=10),
    "sample": lambda key: ja.sample(key, ja.gibbs(GLASS, scan="random"), 1.0, samples=10),
    "parallel_tempering": lambda key: ja.parallel_tempering(key, GLASS, [1.0, 2.0], sweeps=10),
    "population_anneal": lambda key: ja.population_anneal(key, GLASS, [2.0, 1.0]),
    "ais": lambda key: ja.ais(key, GLASS, steps=10),
    "mean_field_anneal": lambda key: ja.mean_field_anneal(key, GLASS, [2.0, 1.0]),
    "fit an RBM": lambda key: ja.fit(key, ja.rbm(key, 6, 4), ROWS, statistics=ja.Sampled(), steps=10).machine.couplings,
    "fit": lambda key: (
        ja.fit(
            key, ja.boltzmann_machine(key, outputs=6, hidden=2), ROWS, statistics=ja.Sampled(), steps=10
        ).machine.couplings
    ),
}


@pytest.fixture(autouse=True)
def as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


@pytest.mark.parametrize("name", CALLS)
def test_it_lowers_for_cuda_and_tpu_without_calling_the_host(name):
    exported = jax.export.export(jax.jit(CALLS[name]), platforms=["cuda", "tpu"])(jax.random.key(0))
    program = exported.mlir_module()
    assert "stablehlo.while" in program
    assert "callback" not in program and "xla_cpu" not in program
