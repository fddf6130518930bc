"""Jumps, pooling and tracking, against enumeration, on every kind of conditional."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxanneal as ja
from jaxanneal.learning.equilibrium import jumps
from jaxanneal.learning.equilibrium.tracking import Track, follow
from jaxanneal.learning.machines.base import as_rows, as_trainable
from tests import truth
from tests.learning.machines.test_models import categorical

pytestmark = pytest.mark.slow
KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
TABLES = ja.potts(RANDOM.normal(size=(3, 3, 3)), [0, 1, -np.inf], graph=[(0, 1), (1, 2), (0, 2)], levels=3, offset=1)
LEARNERS = {
    "rbm": ja.rbm(0, 5, 4, data=np.tri(5), scale=0.7),
    "deep": ja.rbm(0, 3, [2, 3, 2], scale=0.7),
    "gaussian": ja.rbm(0, 3, 4, units="gaussian", data=RANDOM.normal(5, 3, (9, 3)), scale=0.4),
    "general": ja.boltzmann_machine(0, outputs=2, hidden=2),
    "categorical": categorical(),
    "qubo": ja.qubo(RANDOM.normal(size=(4, 4))),
    "potts": TABLES,
}


def law_and_mixture(name):
    """The free phase, the probability of each set of labels, ln Z, and a mixture that is far from that law."""
    free = as_trainable(LEARNERS[name]).free()
    mixture = jumps.Mixture.near(free, free.sweep(KEY, free.start(KEY, 4), 1))
    levels, _, sites = mixture.log_chances.shape
    states = free.with_labels(jnp.asarray(truth.all_states(sites, range(levels)), np.uint8))
    log_weights = free.log_weights(states)[:, 0]
    return free, states, log_weights, mixture


@pytest.mark.promotes
@pytest.mark.parametrize("name", LEARNERS)
def test_the_weights_add_up_to_z_and_jumps_keep_the_law(name):
    @jax.jit
    def run():
        free, states, log_weights, mixture = law_and_mixture(name)
        start = states[jax.random.categorical(KEY, log_weights, shape=(20_000,))]
        end = jumps.jump(jax.random.key(1), free, mixture, start)[0]
        always_accepted = mixture.draw(KEY, 20_000)
        return log_weights, free.exact_log_z()[0], free.labels(start), free.labels(end), always_accepted

    log_weights, log_z, start, end, always_accepted = map(np.asarray, run())
    assert scipy.special.logsumexp(log_weights) == pytest.approx(log_z, abs=1e-4)
    law, levels = scipy.special.softmax(log_weights.astype(float)), 3 if name == "potts" else 2
    assert (start != end).any(1).mean() > 0.1
    assert truth.p_value(end, law, levels) > truth.FALSE_ALARM > truth.p_value(always_accepted, law, levels)


@pytest.mark.promotes
def test_a_pool_has_all_of_z_when_the_chains_hold_one_mode_and_the_anchors_another():
    model = ja.ising(2.0, 0.02, graph=ja.graphs.lattice(20))
    free = as_trainable(model).free()
    up = jnp.ones((64, 1, 20), jnp.int8)
    log_z = float(ja.exact.log_z(model, 1.0))
    of_one_mode = log_z + np.log(scipy.special.expit(2 * 20 * 0.02))  # domain walls hold 2% of Z

    @jax.jit
    def pooled(key):
        drawn = jumps.with_draws(key, free, jumps.Mixture.near(free, -up), up, 1024)
        return jax.nn.logsumexp(jumps.Pool.of(*drawn, jnp.full(64, of_one_mode)).log_weights) - np.log(1088)

    assert log_z - of_one_mode > 0.3
    assert np.mean([pooled(key) for key in jax.random.split(KEY, 20)]) == pytest.approx(log_z, abs=0.05)


@pytest.mark.promotes
def test_a_track_that_has_lost_a_mode_is_flagged_and_corrected():
    machine = ja.rbm(0, 60, 60, scale=0.08)  # too many hidden states for the draws to cover
    anchors = machine.anchors(KEY, as_rows(machine, np.ones((64, 60))).whole())
    step = jax.jit(lambda key, track: follow(key, ja.RBM.free, track, machine, anchors, jnp.int32(2000)))
    track, first = step(KEY, Track.blank(machine, machine.free()))
    second = step(jax.random.key(1), track)[1]
    assert not second.flagged
    assert abs(second.value - ja.ais(0, machine, steps=2000).log_z) < 0.05 + truth.SIGMAS * second.stderr < 0.5
    corrected = step(jax.random.key(1), track._replace(log_z=track.log_z - 5))[1]
    assert corrected.flagged and abs(corrected.value - first.value) < 0.5


@pytest.mark.promotes
def test_many_states_are_weighed_in_blocks(monkeypatch):
    free, states, _, mixture = law_and_mixture("rbm")
    whole = mixture.log_ratios(free, states)
    monkeypatch.setattr(jumps, "_PAIRS_AT_ONCE", 20)
    np.testing.assert_allclose(mixture.log_ratios(free, states), whole, atol=1e-5)
