import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxanneal as ja
from tests import truth

pytestmark = pytest.mark.slow
RANDOM, KEY = np.random.default_rng(0), jax.random.key(0)
EDGES, RING = [(0, 1), (2, 1), (0, 3), (2, 3)], ja.graphs.lattice(70)
MODELS = {
    "graph": truth.glass(5),
    "matrix of 0/1": ja.qubo(RANDOM.normal(size=(4, 4))),
    "tables": ja.potts(RANDOM.normal(size=(4, 3, 3)), RANDOM.normal(size=(4, 3)), graph=EDGES, levels=3),
    "shared table": ja.potts(RANDOM.normal(size=4), graph=EDGES, levels=3, compatibility=RANDOM.normal(size=(3, 3))),
}
OTHERS = {
    "long ring": ja.potts(RANDOM.normal(size=70), graph=RING, levels=2),
    "conditional": ja.boltzmann_machine(0, inputs=2, outputs=3, hidden=0),
    "rbm": ja.rbm(0, 4, 2, data=np.tri(4), scale=0.6),
}


def assert_close(found, expected):
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


@pytest.mark.parametrize("name", [*MODELS, *OTHERS])
def test_the_gradient_of_the_pseudo_likelihood_is_autodiff_of_its_definition(name):
    learner = (MODELS | OTHERS)[name]
    model, hidden, first = (
        getattr(learner, "model", learner),
        getattr(learner, "hidden", 0),
        getattr(learner, "inputs", 0),
    )
    size, alphabet = model.size - hidden, model.alphabet
    rows = RANDOM.choice(alphabet, (6, size))
    changed = np.where(
        np.eye(size, dtype=bool)[first:, None, None], alphabet[:, None, None], rows
    )  # [site, value, row]

    def loss(learner):
        def log_weights(states):
            whole = [
                np.concatenate([states, np.broadcast_to(h, (*states.shape[:-1], hidden))], -1)
                for h in truth.all_states(hidden)
            ]
            return jax.nn.logsumexp(-ja.energy(getattr(learner, "model", learner), np.array(whole, np.int8)), 0)

        return jnp.sum(jax.nn.logsumexp(log_weights(changed), 1) - log_weights(rows), 0).mean()

    value, expected = jax.jit(jax.value_and_grad(loss))(learner)
    assert_close(jax.jit(ja.PseudoLikelihood().gradient)(KEY, learner, rows, None)[0], expected)
    data = tuple(np.split(rows, [first], 1)) if first else rows
    np.testing.assert_allclose(ja.pseudo_likelihood(learner, data).mean(), -value, rtol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_of_a_models_likelihood_is_autodiff_of_the_exact_loss(name):
    model = MODELS[name]
    rows, states = (
        RANDOM.choice(model.alphabet, (6, model.size)),
        truth.all_states(model.size, model.alphabet).astype(int),
    )
    loss = jax.value_and_grad(lambda model: ja.energy(model, rows).mean() + jax.nn.logsumexp(-ja.energy(model, states)))
    value, expected = jax.jit(loss)(model)
    assert_close(jax.jit(lambda model: ja.gradient(KEY, model, rows))(model), expected)
    np.testing.assert_allclose(ja.log_likelihood(model, rows), -value, atol=1e-5)


@pytest.mark.parametrize("name", ["graph", "tables"])
def test_persistent_chains_refine_a_model_to_the_highest_likelihood(name):
    model = MODELS[name]
    rows = np.asarray(ja.sample(0, model, 2.0, samples=1, replicas=500, burn_in=30).values).reshape(500, -1)
    best = ja.log_likelihood(ja.fit(0, model, rows, optax.lbfgs(), steps=60).model, rows)
    result = ja.fit(
        0, model, rows, optax.adamw(optax.linear_schedule(0.03, 0, 600)), statistics=ja.Sampled(), steps=600
    )
    assert result.mixed and result.model.offset == np.float32(model.offset)
    assert best - ja.log_likelihood(result.model, rows) < (best - ja.log_likelihood(model, rows)) / 20


@dataclasses.dataclass(frozen=True)
class MatchMeans(ja.learning.Objective):
    def loss(self, machine, batch):
        return jnp.sum((machine.biases - batch.mean(0)) ** 2) / 2

    def gradient(self, key, machine, batch, chains):
        zeros = jax.tree.map(jnp.zeros_like, machine)
        return dataclasses.replace(zeros, biases=machine.biases - batch.mean(0)), None


def test_a_users_objective_trains_and_is_asked_for_again_after_loading(tmp_path):
    coin, tosses = ja.boltzmann_machine(0, outputs=1, hidden=0), [1, 1, 1, 0]
    ja.save(tmp_path / "f", ja.fit(0, coin, tosses, (sgd := optax.sgd(0.5)), objective=MatchMeans(), steps=20))
    with pytest.raises(ValueError, match="objective of your own"):
        ja.fit(0, ja.load(tmp_path / "f"), tosses, sgd)
    result = ja.fit(0, ja.load(tmp_path / "f"), tosses, sgd, objective=MatchMeans(), steps=20)
    np.testing.assert_allclose(result.machine.biases, 0.5, atol=1e-6)
    with pytest.raises(ValueError, match="no closed form"):
        ja.fit(0, ja.rbm(0, 1, [1, 1]), tosses, objective=ja.PseudoLikelihood())
