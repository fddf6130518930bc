import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from jaxanneal.core.ordering import ordering
from jaxanneal.families.spins.sweeps.colour_blocks import colour_blocks
from jaxanneal.families.spins.sweeps.layout import choose_sweep, lay_out
from tests import truth

pytestmark = pytest.mark.cpu
SWEEPS = ["sparse", "coloured", "dense"]


@jax.jit
def run(kernel, temperature, start=None, clamp=None):
    def step(state, key):
        state, acceptance = kernel.step(key, state, temperature)
        return state, (state.energy, acceptance)

    state, log = jax.lax.scan(
        step, kernel.init(jax.random.key(0), 16, start, clamp), jax.random.split(jax.random.key(1), 8)
    )
    return kernel.positions(state), *log


@pytest.mark.parametrize(
    ("bind", "size", "sweeps"),
    [
        (ja.gibbs, 70, SWEEPS),
        (lambda model, sweep: ja.metropolis(model, sweep=sweep).for_annealing(), 300, SWEEPS),
        (lambda model, sweep: ja.metropolis(model, sweep=sweep, scan="random"), 70, ["sparse", "dense"]),
    ],
)
@pytest.mark.slow
def test_sweeps_agree_bit_for_bit_on_integer_couplings(bind, size, sweeps):
    model, random = truth.glass(size, density=4 / size, integer=True), np.random.default_rng(0)
    clamp = (random.random((16, size)) < 0.1, random.choice([-1, 1], (16, size)))
    first, *others = (run(bind(model, sweep=sweep), np.linspace(1, 4, 16), None, clamp) for sweep in sweeps)
    assert_array_equal(first[1][-1], truth.energies(model, first[0]))
    assert first[2].min() > 0
    for other in others:
        jax.tree.map(assert_array_equal, first, other)


@pytest.mark.parametrize("sweep", SWEEPS)
def test_a_cold_sweep_is_the_textbook_loop(sweep):
    model, start = truth.glass(70, density=4 / 70), np.random.default_rng(0).choice([-1, 1], (16, 70))
    kernel = ja.gibbs(model, sweep=sweep)
    state = jax.jit(lambda: kernel.step(jax.random.key(0), kernel.init(jax.random.key(0), 16, start), 0.0)[0])()
    for site in ordering(model.graph).sites:
        start[:, site] = np.sign(start @ model.matrix()[site] + model.biases[site])
    assert_array_equal(kernel.positions(state), start)
    assert_allclose(state.energy, truth.energies(model, start), rtol=1e-5)


@pytest.mark.parametrize(
    ("leaves", "others", "narrowest"),
    [
        (127, [], 0),
        (128, [], 1),
        (1, [126], 0),
        (1, [127], 1),
        (1, [128], 1),
        (1, [32_766], 1),
        (1, [32_767], 2),
        (1, [40_000], 2),
        (1, [1.5], 2),
    ],
)
@pytest.mark.slow
def test_narrow_types_are_used_only_where_they_are_exact(leaves, others, narrowest):
    weights = np.r_[np.ones(leaves), others, np.zeros(128 - leaves - len(others))]
    model = ja.ising(weights, graph=[(0, k) for k in range(1, 129)])
    kernel = ja.gibbs(model, sweep="sparse")
    loop = kernel.layout.sweep
    assert sum(int(ends[0] < loop.starts[1]) for ends in loop.ends) == narrowest  # the hub is visited first
    for spin in (-1, 1):
        assert_array_equal(run(kernel, 0.0, np.full(129, spin))[0], spin)  # an overflow would flip the hub
    states, energies, _ = run(kernel, 1e5)
    assert_array_equal(energies[-1], truth.energies(model, states))


@pytest.mark.parametrize("scan", ["systematic", "random"])
@pytest.mark.slow
def test_bits_agree_with_the_site_loop_and_give_way_to_other_couplings(scan):
    random = np.random.default_rng(0)
    signs = np.triu(random.choice([-0.5, 0, 0.5], (261, 261)), 1)
    clamp = (random.random((16, 261)) < 0.1, random.choice([-1, 1], (16, 261)))
    for corner, unit in ((0.5, 0.5), (1, 0)):
        signs[0, 1] = corner
        model = ja.ising(signs + signs.T, random.integers(-2, 3, 261))
        dense, sparse = (ja.gibbs(model, sweep=sweep, scan=scan) for sweep in ("dense", "sparse"))
        assert dense.layout.sweep.bits.unit == unit
        jax.tree.map(assert_array_equal, run(dense, 5.0, None, clamp), run(sparse, 5.0, None, clamp))


@pytest.mark.parametrize("exponent", [0, 0.5, 1])
def test_colour_blocks_have_few_shapes_and_little_padding(exponent):
    """Degrees run from all alike, with many colours, to a power law with hubs."""
    share = np.arange(1.0, 2001) ** -exponent
    graph = ja.ising(1, graph=np.random.default_rng(0).choice(2000, (40_000, 2), p=share / share.sum())).graph
    stacks = colour_blocks(graph).stacks
    assert sum(stack.weights.size for stack in stacks) <= 3 * 2 * graph.num_edges
    assert len(stacks) <= 16 and ordering(graph).colours.max() >= 14


@pytest.mark.parametrize("sweep", ["sparse", "coloured"])
@pytest.mark.slow
def test_a_hub_neither_overflows_nor_pads_the_other_rows(sweep):
    kernel = ja.gibbs(ja.ising(1, graph=[(0, k) for k in range(1, 5001)]), sweep=sweep)
    assert_array_equal(run(kernel, 0.0)[1][-1], -5000)
    assert sum(leaf.size for leaf in jax.tree.leaves(kernel)) < 40 * 5000


def test_colours_are_proper_and_few():
    graph = truth.glass(300, density=0.05).graph
    sites, colours, _ = ordering(graph)
    assert np.diff(colours[np.argsort(sites)][graph.edges]).all()
    assert ordering(ja.graphs.lattice((6, 8, 4))).colours.max() == 1


def test_the_automatic_choice():
    sparse, dense = ja.ising(1, graph=ja.graphs.lattice((20, 20))), ja.ising(np.ones((400, 400)))
    assert [choose_sweep(model, "cpu") for model in (sparse, dense)] == ["sparse", "dense"]
    assert [choose_sweep(model, "gpu") for model in (sparse, dense)] == ["coloured", "dense"]
    with pytest.raises(ValueError, match="'coloured'"):
        lay_out(sparse, "colored")


@pytest.mark.parametrize("sweep", ["sparse", "dense"])
@pytest.mark.slow
def test_no_visit_copies_all_the_spins(sweep):
    """Small changes to the loop can make XLA do so, which is right but a hundred times slower."""
    kernel = ja.metropolis(truth.glass(300, density=0.02), sweep=sweep).for_annealing()
    program = run.lower(kernel, 1.0).compile().as_text()
    visits = [body for body in program.split("\n}\n") if re.search(r"update-slice_fusion\S* = \w+\[300,16\]", body)]
    assert visits
    assert not any(re.search(r"\[300,16\]\S* copy\(", body) for body in visits)


@pytest.mark.slow
def test_colour_blocks_agree_with_the_site_loop_among_hubs():
    random, share = np.random.default_rng(0), 1 / np.arange(1, 201)
    edges = random.choice(200, (1500, 2), p=share / share.sum())
    model = ja.ising(random.choice([-1, 1], 1500), graph=edges)
    coloured, sparse = (ja.gibbs(model, sweep=sweep) for sweep in ("coloured", "sparse"))
    assert len(coloured.layout.sweep.bands[0]) > 1
    jax.tree.map(assert_array_equal, run(coloured, 3.0), run(sparse, 3.0))
