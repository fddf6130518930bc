"""A family with its own sweep on the site loop, added with no edit to the package: a ring of spins that may be 0.

E = -sum J_i s_i s_(i+1) + sum (D s_i^2 - h s_i), after Blume and Capel. Transfer matrices are the truth.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from jaxanneal.core import noise
from jaxanneal.core.site_loop import Pricing, rows, visit_sites
from jaxanneal.kernels import Kernel, State, pytree
from tests import truth

pytestmark = pytest.mark.slow
VALUES = np.array([-1, 0, 1])
COST, FIELD = 0.3, 0.1  # D and h


@pytree
class BlumeCapel(ja.Model):
    couplings: np.ndarray

    @property
    def size(self):
        return len(self.couplings)

    def energy(self, states):
        states = jnp.asarray(states, float)
        return -(states * jnp.roll(states, -1, -1)) @ self.couplings + (COST * states**2 - FIELD * states).sum(-1)


@pytree
class Hops(Kernel):
    """Metropolis, which offers each site any of the three values. Only the first `used` sites are on the ring."""

    couplings: np.ndarray
    used: np.ndarray
    uses_streams = tracks_energy = True

    @property
    def size(self):
        return len(self.couplings)

    def init(self, key, replicas, start=None, clamp=None):
        streams, sites = jnp.arange(replicas, dtype=jnp.uint32), jnp.arange(self.size, dtype=jnp.uint32)
        drawn = noise.independent(any_value, key, streams)(sites)
        return self.refresh(State.at(drawn if start is None else jnp.broadcast_to(start, drawn.T.shape).T))

    def step(self, key, state, temperature):
        offers = noise.independent(any_value, key, state.stream)
        limits = noise.independent(noise.exponential, noise.sweep_key(key, np.array(1)), state.stream)

        def price(spins, _, site, visit):
            before, after = (site + self.used - 1) % self.used, (site + 1) % self.used
            pulls = rows(self.couplings, before) * rows(spins, before) + rows(self.couplings, site) * rows(spins, after)
            return pulls + FIELD

        def change(old, new, field):
            return (old - new) * field + COST * (new**2 - old**2)

        def rule(site, visit, old, field):
            return jnp.where(change(old, offers(visit), field) < temperature * limits(visit), offers(visit), old)

        def tally(old, new, field):
            return jnp.stack([change(old, new, field), old != new])

        span = np.uint32(0), self.used
        spins, _, (gained, moves) = visit_sites(Pricing(price, tally), rule, state.position, lambda site: site, span)
        return state.replace(position=spins, energy=state.energy + gained), moves / self.used

    def energy(self, state):
        sites = jnp.arange(self.size, dtype=jnp.uint32)
        spins = state.position
        fields = self.couplings[:, None] * spins[(sites + 1) % self.used] + FIELD - COST * spins
        return -jnp.sum(spins * fields, 0, where=(sites < self.used)[:, None])

    def positions(self, state):
        return state.position.T

    def log_volume(self, clamp):
        return self.size * np.log(3)

    def padded(self):
        return dataclasses.replace(self, couplings=np.pad(self.couplings, (0, -self.size % 64)))


def any_value(bits):
    return (bits % 3).astype(jnp.int8) - 1


ja.kernels.default_kernel.register(BlumeCapel, lambda model, rule: Hops(model.couplings, np.uint32(model.size)))


def ring(size):
    return BlumeCapel(np.random.default_rng(size).choice([-2.0, -1.0, 1.0, 2.0], size))


def bond_energies(model):
    return [COST * VALUES**2 - FIELD * VALUES - coupling * np.outer(VALUES, VALUES) for coupling in model.couplings]


def log_z(model, temperature):
    return np.log(np.trace(functools.reduce(np.matmul, np.exp(-np.array(bond_energies(model)) / temperature))))


def mean_energy(model, temperature, step=1e-5):
    return (log_z(model, temperature + step) - log_z(model, temperature - step)) / (2 * step) * temperature**2


def lowest(model):
    return functools.reduce(lambda a, b: (a[:, :, None] + b).min(1), bond_energies(model)).diagonal().min()


MODEL = ring(40)


def test_the_searches_find_the_ground_state():
    for found in ja.anneal(0, MODEL), ja.solve(0, MODEL, replicas=64), ja.parallel_tempering(0, MODEL, search=True):
        assert_allclose([found.best_energy, MODEL.energy(found.best_state)], lowest(MODEL), 1e-5)


def test_the_samplers_give_the_exact_mean_energy():
    truth.assert_mean(ja.sample(0, MODEL, 1.5, samples=50).energies.mean(0), mean_energy(MODEL, 1.5))
    tempered = ja.parallel_tempering(0, MODEL, [1.0, 1.3], sweeps=400)
    truth.assert_mean(tempered.energies.mean(0), [mean_energy(MODEL, each) for each in (1.0, 1.3)])


def test_ais_and_populations_give_ln_z():
    for found in ja.ais(0, MODEL, 1.5), ja.population_anneal(0, MODEL, np.geomspace(9, 1.5, 200)):
        assert abs(found.log_z - log_z(MODEL, 1.5)) < truth.SIGMAS * found.stderr < 0.5


def test_its_padding_shares_a_program_and_changes_no_result(compilations):
    def run(key, model):
        return ja.anneal(key, model, np.geomspace(3, 0.3, 20))

    keys = jax.random.split(jax.random.key(0), 2)
    first, second = list(keys)
    mapped = jax.vmap(run, (0, None))(keys, MODEL)
    assert_array_equal(run(second, MODEL).final_states, mapped.final_states[1])
    compilations.clear()
    assert run(first, ring(50)).states.shape == (64, 50) and not compilations
