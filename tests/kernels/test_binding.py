"""A kernel has no state outside its pytree."""

import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.kernels.binding import model_of, unbound
from tests import truth

GLASS = truth.glass(8)
KERNELS = {
    "gibbs": lambda: ja.gibbs(GLASS),
    "clusters": lambda: ja.swendsen_wang(GLASS),
    "cycle": lambda: ja.cycle(ja.gibbs(GLASS), ja.houdayer(GLASS)),
    "tour": lambda: ja.tour_moves(ja.tsp(np.eye(5))),
    "rows": lambda: ja.metropolis(ja.constrained([1, 2], [[1, 1]], 1)).for_annealing(),
}


@pytest.mark.parametrize("name", KERNELS)
def test_flattening_a_kernel_loses_nothing(name):
    kernel = KERNELS[name]()
    copy = jax.tree.map(lambda leaf: leaf, kernel)
    assert vars(copy).keys() == vars(kernel).keys()
    assert model_of(copy).size == kernel.size and model_of(unbound(kernel)) is None


@pytest.mark.slow
def test_a_kernel_that_passed_through_jit_still_has_its_model():
    kernel = jax.jit(ja.metropolis)(ja.constrained([-3.0, -2.0, -2.0], [[2, 1, 1]], upper=2))
    found = ja.solve(0, kernel)
    assert found.best_state.tolist() == [0, 1, 1]
    assert found.bound == -4  # the relaxation needs the rows


@pytest.mark.slow
def test_ln_z_has_a_gradient_through_a_kernel_that_is_an_argument():
    log_z = jax.jit(lambda kernel, temperature: ja.ais(0, kernel, temperature, steps=200, replicas=4096).log_z)
    slope = jax.jit(jax.grad(log_z, 1))(ja.gibbs(GLASS), 2.0)
    energies = truth.energies(GLASS, truth.all_states(8))
    law = truth.boltzmann(GLASS, 2.0)
    spread = np.sqrt(law @ energies**2 - (law @ energies) ** 2)
    assert abs(4 * slope - law @ energies) < truth.SIGMAS * spread / np.sqrt(4096 / 2)


def test_a_copy_is_laid_out_again_for_other_devices(request):
    copy = jax.tree.map(lambda leaf: leaf, ja.gibbs(ja.ising(1.0, graph=ja.graphs.lattice(30))))
    request.getfixturevalue("accelerator")
    assert "ColourBlocks" in repr(copy.for_devices())
