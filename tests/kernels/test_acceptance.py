"""A user's own rule of acceptance, on the fast sweeps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from jaxanneal.kernels.acceptance import Acceptance
from tests import label_truth, truth

RING = ja.ising(1.0, graph=ja.graphs.lattice(6))  # a rule that passes every tie would miss its law


def barker(change, temperature):
    return jax.nn.sigmoid(-change / temperature)


def own_metropolis(change, temperature):
    return jnp.exp(-change / temperature)


def tsallis(change, temperature):
    return jnp.maximum(1 + 0.3 * change / temperature, 1) ** (-1 / 0.3)


def wrong_at_two(change, temperature):
    """A planted fault, which the check of detailed balance does not meet."""
    return barker(jnp.where(temperature == 2, 0.9, 1) * change, temperature)


def bumpy(change, temperature):
    return barker(change, temperature) * jnp.where(abs(change) == 4, 0.1, 1)


def last_states(kernel, temperature=2.0):
    return ja.sample(0, kernel, temperature, samples=1, burn_in=200, replicas=20_000).final_states


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "either_hardware"),
    [(barker, "as it is"), (own_metropolis, "accelerator"), (wrong_at_two, "as it is")],
    indirect=["either_hardware"],
)
def test_a_balanced_rule_keeps_the_law_of_spins(rule, either_hardware):
    chance = truth.p_value(last_states(ja.metropolis(RING, accept=rule)), truth.boltzmann(RING, 2.0))
    assert (chance > truth.FALSE_ALARM) == (rule is not wrong_at_two)


@pytest.mark.slow
def test_barkers_rule_keeps_the_law_of_labels():
    case = label_truth.Case("shared table")
    assert case.p_value(last_states(ja.metropolis(case.model, accept=barker), 1.3), 1.3) > truth.FALSE_ALARM


@pytest.mark.slow
@pytest.mark.cpu
@pytest.mark.parametrize("rule", [tsallis, bumpy])
def test_the_loop_in_bytes_makes_the_moves_of_the_loop_in_floats(rule):
    """A schedule for each replica takes the loop in floats. So does a rule that does not fall with the change."""
    grid = ja.graphs.lattice((12, 12))
    kernel = ja.metropolis(ja.ising(np.random.default_rng(0).integers(-2, 3, 288), graph=grid), accept=rule)
    schedule = np.geomspace(4, 0.3, 20)
    in_bytes, in_floats = (ja.anneal(0, kernel, each, replicas=8) for each in (schedule, np.tile(schedule[:, None], 8)))
    assert_array_equal(in_bytes.final_states, in_floats.final_states)
    assert in_bytes.trace.acceptance[0] > 0.3 and in_bytes.trace.energy[-1] < in_bytes.trace.energy[0] - 50


def test_powers_are_those_of_numpy():
    bases, exponents = np.meshgrid([-2, -1, 0, 0.3, 1, 7, np.inf], [-3, -0.5, 0, 1, 2, 2.5])
    with np.errstate(all="ignore"):
        assert_allclose(jax.jit(Acceptance.of(jnp.power).chances)(bases, exponents), bases**exponents, 1e-5)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (tsallis, "breaks detailed balance"),
        (lambda change, _: jnp.exp(-change), "T = 0.3"),
        (lambda change, temperature: change < temperature, "breaks detailed balance"),
        (lambda change, _: 0 * change, "accepts no move"),
    ],
)
def test_a_rule_that_plainly_breaks_the_law_may_only_search(rule, cause):
    with pytest.raises(ValueError, match=cause):
        ja.sample(0, ja.metropolis(RING, accept=rule), 1.0, samples=1)


def test_a_bad_rule_names_its_cause():
    for model, rule, cause in [
        (RING, "barker", "must be a function"),
        (RING, lambda change, _: 1 if change < 0 else 0, "jnp.where"),
        (RING, lambda change, _: jnp.stack([change, change]), "one probability"),
        (ja.clauses([[1, 2]]), barker, "ising, qubo, maxcut and potts"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            ja.metropolis(model, accept=rule)
