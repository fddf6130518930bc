import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.core.site_loop import Pricing, rows, visit_sites
from jaxanneal.families.spins.sweeps import sparse

pytestmark = pytest.mark.cpu
SIDE = 316  # the faults that split the loop show only above some tens of thousands of sites


GRID, TABLE = ja.graphs.lattice((SIDE, SIDE)), np.tri(3)
KERNELS = {
    "spins": lambda: ja.metropolis(ja.ising(1.0, graph=GRID)),
    "Gaussian spins": lambda: ja.metropolis(ja.ising(np.random.default_rng(0).normal(size=2 * SIDE**2), graph=GRID)),
    "random scan": lambda: ja.gibbs(ja.ising(1.0, graph=GRID), scan="random"),
    "heat bath": lambda: ja.gibbs(ja.potts(1.0, [0, 1, 2], graph=GRID, levels=3, compatibility=TABLE)),
    "Metropolis on labels": lambda: ja.metropolis(ja.potts(1.0, [0, 1, 2], graph=GRID, levels=3)),
    "colouring": lambda: ja.kernels.default_kernel(ja.colouring(GRID, 3), ja.metropolis),
}


def is_one_kernel(name):
    """Whether XLA has put the loop over sites inside one of the calls that it compiles whole."""
    jax.clear_caches()
    kernel, key = KERNELS[name]().for_annealing(), jax.random.key(0)
    state = jax.eval_shape(lambda: kernel.init(key, 32))
    text = jax.jit(lambda kernel, state: kernel.step(key, state, 1.0)).lower(kernel, state).compile().as_text()
    loop = rf'"known_trip_count":{{"n":"{SIDE**2}"}}|= \(u32\[\], s8\[{SIDE**2},32\]\S* s8\[32\].* while\('
    holders = {part.split()[0] for part in text.split("\n\n") if re.search(loop, part)}
    return holders and holders <= set(re.findall(r'to_apply=(%[\w.]+).*xla_cpu_small_call="true"', text))


@pytest.mark.parametrize("name", KERNELS)
def test_the_sparse_sweep_compiles_to_one_kernel(name):
    assert is_one_kernel(name)


def test_a_sort_in_the_loop_is_caught(monkeypatch):
    walk = sparse.walk

    def faulty(rule, field_at, *rest):
        return walk(rule, lambda *at: jnp.sort(field_at(*at)), *rest)

    monkeypatch.setattr(sparse, "walk", faulty)
    with pytest.raises((AssertionError, jax.errors.JaxRuntimeError)):  # before 0.12, XLA cannot link such a kernel
        test_the_sparse_sweep_compiles_to_one_kernel("Gaussian spins")
    jax.clear_caches()


@pytest.mark.promotes
def test_the_loop_takes_another_price_and_another_rule():
    """Each item moves to the lightest of three bins, priced from their running loads."""
    random = np.random.default_rng(0)
    weights, bins = random.integers(1, 99, 20).astype(np.float32), random.integers(0, 3, (20, 8), np.int32)

    def load(site, labels):
        return rows(weights, site) * (labels == jnp.arange(3)[:, None])

    pricing = Pricing(
        price=lambda bins, loads, site, _: loads - load(site, rows(bins, site)),
        tally=lambda old, new, _: jnp.stack([0.0 * old, 1.0 * (old != new)]),
        update=lambda loads, site, old, new: loads - load(site, old) + load(site, new),
    )
    loads = np.stack([weights @ (bins == label) for label in range(3)])
    span = np.uint32(0), np.uint32(20)
    found = visit_sites(pricing, lambda *at: at[3].argmin(0), jnp.asarray(bins), lambda visit: visit, span, loads)

    expected = bins.copy()
    for site in range(20):
        expected[site] = -1
        expected[site] = np.argmin([weights @ (expected == label) for label in range(3)], 0)
    np.testing.assert_array_equal(found[0], expected)
    np.testing.assert_array_equal(found[1], [weights @ (expected == label) for label in range(3)])
    np.testing.assert_array_equal(found[2][1], (expected != bins).sum(0))
