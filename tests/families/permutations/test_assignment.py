"""Quadratic assignment, and proposals on permutations, against all the permutations of a few items."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxanneal as ja
from tests import truth

SIZE = 5
ALL = np.array([*itertools.permutations(range(SIZE))])


def tables(symmetric, size=SIZE, seed=0):
    flows, distances, costs = np.random.default_rng(seed).normal(size=(3, size, size)) / 2
    return flows + flows.T if symmetric else flows, distances, costs


def costs_of(flows, distances, costs, states=ALL):
    items = range(len(flows))
    return np.array(
        [
            sum(flows[i, j] * distances[p[i], p[j]] for i in items for j in items) + sum(costs[i, p[i]] for i in items)
            for p in states
        ]
    )


def fit(states, energies, temperature):
    law = np.zeros(SIZE**SIZE)
    law[ALL @ SIZE ** np.arange(SIZE)[::-1]] = scipy.special.softmax(-energies / temperature)
    return truth.p_value(states, law, SIZE)


def test_energies_and_exact_answers():
    given = tables(False)
    model = ja.quadratic_assignment(*given)
    energies = costs_of(*given)
    np.testing.assert_allclose(ja.energy(model, ALL), energies, atol=1e-5)
    np.testing.assert_allclose(ja.exact.log_z(model, 0.7), scipy.special.logsumexp(-energies / 0.7), 1e-5)
    means = np.tensordot(scipy.special.softmax(-energies), np.eye(SIZE)[ALL], 1)
    np.testing.assert_allclose(ja.exact.moments(model).means, means, atol=1e-5)
    held = ALL[:, 1] == 3
    best = ja.exact.ground_state(model, clamp=(np.arange(SIZE) == 1, 3))
    assert best.tolist() == ALL[held][energies[held].argmin()].tolist()


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="square"):
        ja.quadratic_assignment(np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(ValueError, match="add items with no flows"):
        ja.quadratic_assignment(np.ones((2, 2)), np.ones((3, 3)))
    with pytest.raises(ValueError, match="a place of its own"):
        ja.energy(ja.quadratic_assignment(*tables(True)), [0, 1, 1, 2, 3])
    with pytest.raises(ValueError, match="the limit is 12"):
        ja.exact.log_z(ja.quadratic_assignment(*tables(True, 13)))


@pytest.mark.slow
@pytest.mark.parametrize("symmetric", [True, False])
def test_the_law_with_a_clamp_in_half_of_the_replicas(symmetric, either_hardware):
    given = tables(symmetric)
    energies = costs_of(*given)
    mask = (np.arange(6000) >= 3000)[:, None] & (np.arange(SIZE) == 1)
    drawn = ja.sample(0, ja.quadratic_assignment(*given), 1.5, samples=1, burn_in=60, clamp=(mask, 3)).values[0]
    assert fit(drawn[:3000], energies, 1.5) > truth.FALSE_ALARM
    assert fit(drawn[3000:], np.where(ALL[:, 1] == 3, energies, np.inf), 1.5) > truth.FALSE_ALARM
    assert fit(drawn[:3000], costs_of(given[0], given[1].T, -given[2]), 1.5) < truth.FALSE_ALARM


@pytest.mark.slow
def test_ln_z_and_a_sweep_over_models():
    flows, distances, costs = tables(False)
    weighed = ja.ais(0, ja.quadratic_assignment(flows, distances, costs), 1.0, steps=50, replicas=1000)
    assert abs(weighed.log_z - scipy.special.logsumexp(-costs_of(flows, distances, costs))) < 5 * weighed.stderr

    def lowest(scale):
        return ja.anneal(0, ja.quadratic_assignment(scale * flows, distances, costs), sweeps=30).best_energy

    expected = [costs_of(scale * flows, distances, costs).min() for scale in (1, -2)]
    np.testing.assert_allclose(jax.vmap(lowest)(jnp.array([1.0, -2.0])), expected, 1e-5)


@pytest.mark.slow
def test_the_search_finds_the_optimum_of_nine_items():
    model = ja.quadratic_assignment(*tables(False, 9))
    assert ja.solve(0, model).best_state.tolist() == ja.exact.ground_state(model).tolist()


@pytest.mark.slow
@pytest.mark.promotes
@pytest.mark.parametrize("proposal", [ja.reverse, ja.insert])
def test_ready_proposals_keep_the_law_of_any_energy_on_a_permutation(proposal):
    given = tables(False)
    model = ja.quadratic_assignment(*given)
    kernel = ja.hastings(model.energy, proposal(), np.arange(SIZE), moves=10)
    drawn = ja.sample(0, kernel, 1.5, samples=1, burn_in=60, replicas=3000).values[0]
    assert fit(drawn, costs_of(*given), 1.5) > truth.FALSE_ALARM
    assert kernel.log_volume(None) == pytest.approx(np.log(120))


def test_what_reverse_and_insert_do():
    x = jnp.arange(SIZE)
    for i, j in (1, 3), (4, 0), (2, 2):
        expected = list(range(SIZE))
        expected.insert(j, expected.pop(i))
        assert ja.insert().moved(x, jnp.array(i), jnp.array(j)).tolist() == expected
    assert ja.reverse().moved(x, jnp.array(3), jnp.array(1)).tolist() == [0, 3, 2, 1, 4]
