"""The library inside a user's own JAX code: loops, `shard_map`, strict modes and other kinds of key."""

import contextlib
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja

pytestmark = pytest.mark.slow
RING = ja.graphs.lattice(10)


def own_loop(key, model, temperature):
    kernel = ja.gibbs(model)

    def sweep(state, key):
        state, _ = kernel.step(key, state, temperature)
        return state, kernel.energies(state)

    state, energies = lax.scan(sweep, kernel.init(key, 8), jax.random.split(key, 5))
    return energies[-1], kernel.positions(state)


def every_driver(key, coupling):
    model = ja.ising(coupling, graph=RING, offset=3.0)
    return (
        ja.anneal(key, model, sweeps=10, replicas=4).energies,
        ja.sample(key, model, 2.0, samples=2, burn_in=2, replicas=4).energies,
        ja.parallel_tempering(key, model, [1.0, 2.0], sweeps=4, ladders=2).energies,
        ja.population_anneal(key, model, [3.0, 2.0], replicas=8).log_z,
        ja.ais(key, model, 9.0, sweeps=4, replicas=32).log_z,
        own_loop(key, model, 2.0)[0],
    )


@contextlib.contextmanager
def strictly():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


def test_every_driver_runs_in_a_shard_map_in_the_strict_modes():
    keys, couplings = jax.random.split(jax.random.key(0), 2), jnp.array([1.0, -0.5])
    spec = PartitionSpec("runs")

    @jax.jit
    @jax.shard_map(mesh=Mesh(jax.devices("cpu")[:2], "runs"), in_specs=spec, out_specs=spec)
    def mapped(keys, couplings):
        return jax.tree.map(lambda leaf: leaf[None], every_driver(keys[0], couplings[0]))

    with strictly():
        found = mapped(keys, couplings)
    for ours, alone in zip(found, jax.jit(every_driver)(keys[1], couplings[1]), strict=True):
        assert_allclose(ours[1], alone, 1e-5)


def test_a_gradient_in_a_shard_map_is_summed_over_the_devices():
    keys = jax.random.split(jax.random.key(0), 2)
    spec = PartitionSpec("runs")

    def log_z(keys, coupling):
        return ja.ais(keys[0], ja.ising(coupling, graph=RING), 9.0, sweeps=4, replicas=32).log_z[None]

    mapped = jax.shard_map(
        log_z, mesh=Mesh(jax.devices("cpu")[:2], "runs"), in_specs=(spec, PartitionSpec()), out_specs=spec
    )
    slope = jax.jit(jax.grad(lambda coupling: mapped(keys, coupling).sum()))(1.0)
    alone = jax.jit(jax.grad(lambda coupling, keys: log_z(keys, coupling)[0]))
    assert_allclose(slope, alone(1.0, keys[:1]) + alone(1.0, keys[1:]), 1e-4)


def test_rbg_keys_and_64_bits():
    model = ja.ising(1.0, graph=RING)
    assert ja.anneal(0, model).best_energy == -10
    with jax.enable_x64():
        found = every_driver(jax.random.key(0, impl="rbg"), 1.0)
        assert all(leaf.dtype == np.float64 and np.isfinite(leaf).all() for leaf in found)
    assert ja.anneal(0, model).best_energy.dtype == np.float32


def test_your_own_loop_has_true_energies_and_refuses_a_gradient():
    def model(coupling):
        return ja.ising(coupling, graph=RING, offset=3.0)

    energies, states = own_loop(jax.random.key(0), model(1.0), 2.0)
    assert_array_equal(energies, ja.energy(model(1.0), states))
    for loss in (
        lambda x: own_loop(jax.random.key(0), model(x), 2.0),
        lambda x: own_loop(jax.random.key(0), model(1.0), x),
    ):
        with pytest.raises(TypeError, match="no gradient flows"):
            jax.grad(lambda x, loss=loss: loss(x)[0].mean())(1.0)
    # The states themselves may be used as constants, as contrastive divergence does.
    slope = jax.grad(lambda x: ja.energy(model(x), own_loop(jax.random.key(0), model(x), 2.0)[1]).mean())(1.0)
    assert slope == pytest.approx(energies.mean() - 3)


def test_the_first_use_leaves_the_callers_programs_alone():
    script = """
import jax, jaxanneal as ja
traces = []
twice = jax.jit(lambda x: traces.append(x) or 2 * x)
twice(1.0)
ja.anneal(0, ja.qubo([[1.0]]), [1.0]), ja.fit, ja.solve
twice(1.0)
assert len(traces) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
