import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from tests import truth

KEY = jax.random.key(0)
MACHINES = {
    "conditional": lambda: ja.boltzmann_machine(1, inputs=2, outputs=2, hidden=3, scale=0.6),
    "generative": lambda: ja.boltzmann_machine(2, outputs=3, hidden=3, scale=0.6),
    "no hidden": lambda: ja.boltzmann_machine(3, inputs=2, outputs=3, hidden=0),
    "layers": lambda: ja.boltzmann_machine(4, inputs=2, outputs=1, hidden=[2, 2]),
    "graph": lambda: ja.boltzmann_machine(5, inputs=2, outputs=1, hidden=2, graph=[(1, 0), (3, 0), (3, 4), (2, 4)]),
    "wide rbm": lambda: ja.rbm(6, 3, 4, scale=0.6),
    "centred rbm": lambda: ja.rbm(7, 5, 2, data=np.tri(5), scale=0.6),
    "deep": lambda: ja.rbm(8, 3, [2, 3], data=np.tri(3), scale=0.6),
    "deeper": lambda: ja.rbm(9, 2, [3, 1, 2], scale=0.6),
}


def example(name):
    machine = MACHINES[name]()
    visible = np.random.default_rng(0).choice([-1, 1], (6, machine.inputs + machine.outputs))
    return machine, visible, tuple(np.split(visible, [machine.inputs], 1)) if machine.inputs else visible


def loss(machine, visible):
    """Minus the mean ln Q(y|x), from the energy of every state."""
    states = truth.all_states(len(machine.biases))

    def log_sum(width):
        agrees = (states[:, :width] == visible[:, None, :width]).all(2)
        return jax.nn.logsumexp(-ja.energy(machine.model, states) + np.where(agrees, 0, -np.inf), 1)

    return jnp.mean(log_sum(machine.inputs) - log_sum(visible.shape[1]))


def flat(machine):
    return jnp.concatenate(
        [*(each.ravel() for each in (machine.couplings, *getattr(machine, "deeper", ()))), machine.biases]
    )


@pytest.mark.parametrize("name", MACHINES)
@pytest.mark.slow
def test_the_explicit_gradient_is_autodiff_of_the_exact_loss(name):
    machine, visible, data = example(name)
    value, expected = jax.jit(jax.value_and_grad(lambda machine: loss(machine, visible)))(machine)
    np.testing.assert_allclose(ja.log_likelihood(machine, data), -value, atol=1e-5)
    np.testing.assert_allclose(flat(ja.gradient(KEY, machine, data, statistics=ja.Exact())), flat(expected), atol=1e-5)


@pytest.mark.parametrize("name", ["conditional", "generative", "centred rbm", "deep"])
@pytest.mark.slow
def test_the_sampled_gradient_agrees_within_its_standard_error(name):
    machine, _, data = example(name)
    sampled = jax.lax.map(
        lambda key: flat(ja.gradient(key, machine, data, statistics=ja.Sampled(sweeps=60))), jax.random.split(KEY, 100)
    )
    truth.assert_mean(sampled, flat(ja.gradient(KEY, machine, data)))
    with pytest.raises(AssertionError):  # a sampler at 1.1 times the temperature would be noticed
        truth.assert_mean(sampled, flat(ja.gradient(KEY, jax.tree.map(lambda leaf: leaf / 1.1, machine), data)))


@pytest.mark.parametrize("name", ["conditional", "wide rbm", "deep"])
@pytest.mark.slow
def test_tap_is_an_order_closer_than_naive_mean_field_on_weak_couplings(name):
    machine, _, data = example(name)
    machine = dataclasses.replace(jax.tree.map(lambda leaf: leaf / 10, machine), biases=machine.biases)
    exact = flat(ja.gradient(KEY, machine, data))
    naive, tap = (
        abs(flat(ja.gradient(KEY, machine, data, statistics=ja.MeanField(start="annealed", tap=tap))) - exact).max()
        for tap in (False, True)
    )
    assert tap < naive / 8 and naive < 1.2 * abs(flat(machine)[: -len(machine.biases)]).max()


def test_contrastive_divergence_has_the_mean_of_one_exact_sweep():
    machine, visible, _ = example("wide rbm")
    weights, (below, above) = np.array(machine.couplings), np.split(np.array(machine.biases), [3])
    hiddens, visibles = truth.all_states(4), truth.all_states(3)

    def given(fields, states):
        return np.prod(1 / (1 + np.exp(-2 * fields[:, None] * states)), 2)

    reached = given(visible @ weights + above, hiddens).mean(0) @ given(hiddens @ weights.T + below, visibles)
    free = (visibles.T * reached) @ np.tanh(visibles @ weights + above)
    expected = free - visible.T @ np.tanh(visible @ weights + above) / len(visible)
    cd = ja.Sampled(start="data", chains=50)
    found = jax.vmap(lambda key: ja.gradient(key, machine, visible, statistics=cd))(jax.random.split(KEY, 100))
    truth.assert_mean(found.couplings, expected)


def test_an_rbm_is_enumerated_by_its_smaller_layer_in_chunks():
    machine = ja.rbm(KEY, 300, 14, scale=0.1)
    visible = np.random.default_rng(0).choice([-1, 1], (5, 300))
    weights = np.array(machine.couplings, float)

    def log_weights(fields):
        return np.logaddexp(fields, -fields).sum(1)

    log_z = np.logaddexp.reduce(log_weights(truth.all_states(14) @ weights.T))
    expected = log_weights(visible @ weights).mean() - log_z
    np.testing.assert_allclose(ja.log_likelihood(machine, visible), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="limit is 25"):
        ja.log_likelihood(ja.rbm(KEY, 300, 100), visible)


def test_every_encoding_of_the_data_gives_the_same_result():
    machine, visible, _ = example("generative")
    forms = (visible, visible > 0, (visible > 0).astype(np.uint8), (visible > 0) * 1.0, (visible > 0).tolist())
    assert len({float(ja.log_likelihood(machine, form)) for form in forms}) == 1


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("generative", [[0, 255, 0]], "threshold it"),
        ("generative", [[0, np.nan, 1]], "missing values"),
        ("generative", [[0, -1, 1]], "both -1 and 0"),
        ("generative", [[0, 1]], r"needs \[rows, 3\]"),
        ("generative", np.zeros((2, 3, 1)), "flatten"),
        ("generative", np.zeros((0, 3)), "no rows"),
        ("generative", ([[0]], [[0, 1]]), "no inputs"),
        ("conditional", np.zeros((3, 4)), r"pair \(x, y\)"),
        ("conditional", (np.zeros((3, 2)), np.zeros((4, 2))), "3 rows but y has 4"),
        ("conditional", (np.zeros((3, 2)), [0, 1, 1]), "one_hot"),
    ],
)
def test_bad_data_is_told_what_to_do(name, data, message):
    with pytest.raises(ValueError, match=message):
        ja.log_likelihood(MACHINES[name](), data)
