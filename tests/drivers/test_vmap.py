"""Runs under `vmap` are joined into one wide run, and each gives what it would give alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from jaxanneal.core import joining

pytestmark = [pytest.mark.cpu, pytest.mark.slow]
GRID = ja.graphs.lattice((16, 16))
RANDOM = np.random.default_rng(0)
RUNS = 5
KEYS = jax.random.split(jax.random.key(0), RUNS)
COUPLINGS = RANDOM.integers(-2, 3, (RUNS, GRID.num_edges)).astype(float)
BIASES = RANDOM.integers(-1, 2, (RUNS, 256, 3)).astype(float)
HEAT = np.linspace(1, 3, RUNS)
MODELS = {
    "spins": lambda couplings, biases: ja.ising(couplings, biases[:, 0], graph=GRID, offset=biases[0, 1]),
    "labels": lambda couplings, biases: ja.potts(couplings, biases, graph=GRID, levels=3),
}


@pytest.fixture
def widths(monkeypatch):
    """The runs and the replicas of each join."""
    seen, of = [], joining._Groups.of
    monkeypatch.setattr(joining._Groups, "of", lambda *args: seen.append(args[:2]) or of(*args))
    jax.clear_caches()
    return seen


def assert_same(together, alone):
    for ours, theirs in zip(jax.tree.leaves(together), jax.tree.leaves(alone), strict=True):
        assert_allclose(ours, theirs, 1e-5)


@pytest.mark.parametrize(
    ("kind", "replicas", "axes"),
    [
        ("spins", 1, (0, 0, 0, 0)),
        ("spins", 3, (None, 0, None, None)),
        ("spins", 8, (0, None, None, 0)),
        ("labels", 2, (0, 0, 0, 0)),
    ],
)
def test_each_annealed_run_is_what_it_would_be_alone(kind, replicas, axes, widths):
    def run(key, heat, couplings, biases):
        schedule = heat * np.geomspace(1, 0.1, 12)
        return ja.anneal(key, MODELS[kind](couplings, biases), schedule, replicas=replicas, descend=True)

    inputs = [each if axis == 0 else each[0] for each, axis in zip((KEYS, HEAT, COUPLINGS, BIASES), axes, strict=True)]
    together = jax.jit(jax.vmap(run, axes))(*inputs)
    assert widths and all(runs == RUNS for runs, _ in widths)
    for index in 0, RUNS - 1:
        alone = run(*(each[index] if axis == 0 else each for each, axis in zip(inputs, axes, strict=True)))
        assert_same(jax.tree.map(lambda leaf, index=index: leaf[index], together), alone)


def test_nested_maps_of_sampling_are_joined_too(widths):
    def run(key, temperature):
        model = ja.ising(COUPLINGS[0], graph=GRID)
        return ja.sample(key, model, temperature, samples=3, burn_in=2, replicas=1, observe=jnp.sum).values

    together = jax.vmap(jax.vmap(run, (0, None)), (None, 0))(KEYS, HEAT[:3])
    assert {RUNS, 3} == {runs for runs, _ in widths}
    assert_array_equal(together[2, 1], run(KEYS[1], HEAT[2]))


def test_an_observable_that_closes_over_a_mapped_value_is_still_right():
    def run(scale):
        ring = ja.ising(1.0, graph=ja.graphs.lattice(8))
        return ja.sample(0, ring, scale, samples=3, burn_in=0, replicas=2, observe=lambda s: scale * s.sum()).values

    assert_allclose(jax.vmap(run)(HEAT)[3], run(HEAT[3]), 1e-6)
