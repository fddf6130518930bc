"""Factor graphs, elimination and belief propagation, against sums over all states in NumPy."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxanneal as ja
from jaxanneal.cli import main
from tests import row_truth, truth

pytestmark = pytest.mark.promotes
LEVELS = [2, 3, 1, 3, 2, 2]
LOOPY = [(0, 1), (3, 1, 4), (4, 0), (2, 3), (1,), (3,), (1, 0), (0, 3, 4)]
TREE = [(0, 1), (3, 1, 4), (2, 3), (1,), (3,)]
STATES = truth.all_states(6, range(3)).astype(int)


@pytest.fixture
def eliminating(monkeypatch):
    """Small models too go through elimination."""
    monkeypatch.setattr("jaxanneal.exact.answers._FEW_STATES", 0)
    monkeypatch.setattr("jaxanneal.exact.answers._TABLE_COST", 0)


def factors_on(scopes, zeros=False, seed=0):
    """With `zeros`, some entries are forbidden, but none that has a label 0."""
    random = np.random.default_rng(seed)
    factors = [(scope, random.normal(size=[LEVELS[site] for site in scope])) for scope in scopes]
    for scope, table in factors if zeros else ():
        table[np.all(np.indices(table.shape) > 0, 0) & (random.random(table.shape) < 0.5) & (len(scope) > 1)] = -np.inf
    return factors


def gains_of(factors):
    exists = (STATES < LEVELS).all(1)
    states = STATES * exists[:, None]
    return np.where(exists, sum(table[*states.T[list(scope)]] for scope, table in factors), -np.inf)


def marginals_of(gains):
    return np.tensordot(scipy.special.softmax(gains), np.eye(3)[STATES], 1)


@pytest.mark.parametrize("seed", range(4))
def test_elimination(eliminating, seed):
    factors = factors_on(LOOPY, zeros=seed % 2, seed=seed)
    model = ja.factor_graph(LEVELS, factors)
    clamp = (np.arange(6) == 3, 1) if seed > 1 else None
    gains = np.where(clamp is None or STATES[:, 3] == 1, gains_of(factors), -np.inf)
    assert float(ja.exact.log_z(model, 0.7, clamp=clamp)) == pytest.approx(scipy.special.logsumexp(gains / 0.7), 1e-6)
    np.testing.assert_allclose(ja.exact.moments(model, 0.7, clamp=clamp).means, marginals_of(gains / 0.7), atol=1e-6)
    assert -model.host_energy(ja.exact.ground_state(model, clamp=clamp)) == pytest.approx(gains.max())
    drawn = ja.exact.sample(seed, model, 0.7, samples=20_000, clamp=clamp)
    assert truth.p_value(drawn, scipy.special.softmax(gains / 0.7), 3) > truth.FALSE_ALARM
    assert truth.p_value(drawn, scipy.special.softmax(gains / 0.8), 3) < truth.FALSE_ALARM


@pytest.mark.parametrize("name", ["products", "spins", "hard clauses", "knapsacks"])
def test_elimination_of_products_and_rows(eliminating, name):
    case = row_truth.CASES[name]()
    assert float(ja.exact.log_z(case.model, 0.8)) == pytest.approx(case.log_z(0.8), 1e-6)
    assert case.model.host_energy(ja.exact.ground_state(case.model)) == pytest.approx(case.energies.min())


@pytest.mark.slow
def test_draws_by_enumeration():
    model = truth.glass(15, scale=0.5)
    law = truth.boltzmann(model, 1.0).reshape(8, -1, 8).sum(1).ravel()
    drawn = np.asarray(ja.exact.sample(0, model, samples=20_000))
    assert truth.p_value(drawn[:, [0, 1, 2, 12, 13, 14]], law) > truth.FALSE_ALARM


@pytest.mark.slow
def test_a_tree_under_jit_vmap_and_grad(eliminating):
    """The tree has forbidden entries, where a careless gradient is NaN."""
    factors = factors_on(TREE, zeros=True)
    model = ja.factor_graph(LEVELS, factors)

    def answers(method):
        def total(model, temperature):
            log_z, means = method(model, temperature)
            return log_z + (means * np.arange(18).reshape(6, 3) ** 0.5).sum(), (log_z, means)

        return jax.jit(jax.vmap(jax.grad(total, (0, 1), has_aux=True), (None, 0)))(model, jnp.array([0.5, 2.0]))

    exact = answers(lambda model, T: (ja.exact.log_z(model, T), ja.exact.moments(model, T).means))
    beliefs = answers(lambda model, T: ((found := ja.belief_propagation(model, T)).log_z, found.means))
    np.testing.assert_allclose(exact[1][1][0], marginals_of(gains_of(factors) / 0.5), atol=1e-5)
    for ours, theirs in zip(jax.tree.leaves(beliefs), jax.tree.leaves(exact), strict=True):
        assert np.isfinite(theirs).all()
        np.testing.assert_allclose(ours, theirs, 1e-3, 2e-4)
    drawn = jax.jit(lambda key, model: ja.exact.sample(key, model, samples=5000))(jax.random.key(0), model)
    assert truth.p_value(drawn, scipy.special.softmax(gains_of(factors)), 3) > truth.FALSE_ALARM


def test_a_long_plan_under_jit_and_grad():
    random = np.random.default_rng(0)
    graph = ja.graphs.lattice((4, 12), periodic=False)
    strip = ja.potts(random.normal(size=(graph.num_edges, 3, 3)), random.normal(size=(48, 3)), graph=graph, levels=3)
    means = ja.exact.moments(strip).means
    for slope in jax.grad(ja.exact.log_z)(strip), jax.jit(jax.grad(ja.exact.log_z))(strip):
        np.testing.assert_allclose(slope.biases, means, atol=1e-5)
        np.testing.assert_allclose(slope.couplings.sum(2), means[graph.edges[:, 0]], atol=1e-5)
    assert (jax.jit(ja.exact.ground_state)(strip) == ja.exact.ground_state(strip)).all()


@pytest.mark.slow
def test_bits_in_pairs_are_searched_as_a_qubo():
    random = np.random.default_rng(0)
    edges = ja.graphs.lattice((5, 6)).edges
    model = ja.factor_graph(2, [(edges, random.normal(size=(60, 2, 2))), ((3,), [0.0, 2.0])])
    assert ja.solve(0, model, method="anneal").best_state.tolist() == ja.exact.ground_state(model).tolist()


def test_a_long_tree_and_a_wide_lattice():
    random = np.random.default_rng(0)
    couplings = random.normal(size=4999)
    tree = ja.ising(couplings, graph=np.c_[random.integers(np.arange(1, 5000)), np.arange(1, 5000)])
    assert float(ja.exact.log_z(tree)) == pytest.approx(np.log(2) + np.log(2 * np.cosh(couplings)).sum(), 1e-6)
    found = ja.solve(0, tree)
    assert (found.method, found.stopped) == ("elimination", "optimum")
    assert found.objective == pytest.approx(-abs(couplings).sum())
    torus = ja.ising(1.0, graph=ja.graphs.lattice((7, 7)))
    assert float(ja.exact.log_z(torus, 2.5)) == pytest.approx(truth.kaufman_log_z(7, 0.4), 1e-6)
    with pytest.raises(ValueError, match=r"width \d+.*belief_propagation"):
        ja.exact.log_z(ja.ising(1.0, graph=ja.graphs.lattice((60, 60))))


@pytest.mark.slow
def test_belief_propagation_on_spins():
    """On a ring it gives the ln Z of an endless chain."""
    ring = ja.belief_propagation(ja.ising(1.0, graph=ja.graphs.lattice(6)), 2.0)
    assert float(ring.log_z) == pytest.approx(6 * np.log(2 * np.cosh(0.5)), 1e-5)
    random = np.random.default_rng(0)
    chain = ja.ising(random.normal(size=11), random.normal(size=12), graph=ja.graphs.lattice(12, periodic=False))
    best = ja.belief_propagation(chain, 0.0)
    states = truth.all_states(12)
    assert best.converged and best.means.tolist() == states[truth.energies(chain, states).argmin()].tolist()
    assert float(best.free_energy) == pytest.approx(truth.energies(chain, states).min(), 1e-5)
    assert not ja.belief_propagation(chain, 1.0, max_iterations=3).converged


@pytest.mark.slow
@pytest.mark.parametrize(
    ("zeros", "kernel"),
    [(True, ja.gibbs), (False, lambda model: ja.metropolis(model, scan="random", sweep="sparse"))],
)
def test_the_law_of_a_sweep_with_a_clamp_in_half_of_the_replicas(zeros, kernel):
    factors = factors_on(LOOPY, zeros)
    gains = gains_of(factors) / 1.5
    mask = (np.arange(12_000) >= 6000)[:, None] & (np.arange(6) == 3)
    drawn = ja.sample(0, kernel(ja.factor_graph(LEVELS, factors)), 1.5, samples=1, burn_in=150, clamp=(mask, 1))
    free, held = np.split(np.asarray(drawn.values[0]), 2)
    assert not drawn.trapped
    assert truth.p_value(free, scipy.special.softmax(gains), 3) > truth.FALSE_ALARM
    assert (
        truth.p_value(held, scipy.special.softmax(np.where(STATES[:, 3] == 1, gains, -np.inf)), 3) > truth.FALSE_ALARM
    )


@pytest.mark.slow
def test_ln_z_the_searches_and_mean_field(either_hardware):
    factors = factors_on(LOOPY, zeros=True)
    model = ja.factor_graph(LEVELS, factors)
    gains = gains_of(factors)
    weighed = ja.ais(0, model, steps=50, replicas=4000)
    assert abs(weighed.log_z - scipy.special.logsumexp(gains)) < truth.SIGMAS * weighed.stderr
    for method in "anneal", "mean-field":
        assert ja.solve(0, model, method=method, sweeps=50).objective == pytest.approx(-gains.max())
    solved = ja.mean_field(model, 1.0)
    assert solved.converged and -scipy.special.logsumexp(gains) <= solved.free_energy < np.inf


@pytest.mark.slow
def test_mean_field_on_pairs_is_that_of_the_potts_model():
    random = np.random.default_rng(0)
    graph = truth.glass(5).graph
    tables, biases = random.normal(size=(graph.num_edges, 3, 3)) / 3, random.normal(size=(5, 3))
    ours = ja.mean_field(ja.factor_graph(3, [(graph.edges, tables), (np.arange(5)[:, None], biases)]), 1.0)
    theirs = ja.mean_field(ja.potts(tables, biases, graph=graph, levels=3), 1.0)
    np.testing.assert_allclose(ours.means, theirs.means, atol=1e-4)
    assert float(ours.free_energy) == pytest.approx(float(theirs.free_energy), 1e-5)


@pytest.mark.slow
def test_states_that_are_cut_apart_are_flagged():
    equal = ja.potts(1.0, [0, 1], graph=[(0, 1), (1, 2)], levels=2, compatibility=np.where(np.eye(2), 0, -np.inf))
    assert float(ja.exact.log_z(equal)) == pytest.approx(np.logaddexp(0, 3))
    with pytest.warns(UserWarning, match="may cut those apart"):
        assert ja.sample(0, equal, 1.0, samples=2, burn_in=100).trapped
    with pytest.warns(UserWarning, match="may cut the states"):
        ja.ais(0, equal, steps=5)


@pytest.mark.parametrize(
    ("levels", "factors", "cause"),
    [
        (2, [((0, 1), np.zeros((2, 3)))], "have \\[2, 2\\] labels"),
        (2, [((0, 0), np.zeros((2, 2)))], "twice"),
        (2, [((0, 1), np.zeros(4))], "on 2 variables"),
        ([2], [((1,), [0, 0])], "lists only 1"),
        (2, [((0,), [0, np.nan])], "NaN"),
        (2, [((0,), [-np.inf, -np.inf])], "every label"),
        (300, [((0,), np.zeros(300))], "from 1 to 256"),
    ],
)
def test_bad_input_is_refused(levels, factors, cause):
    with pytest.raises(ValueError, match=cause):
        ja.factor_graph(levels, factors)


RAIN = "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n 0.7 0.3\n6\n 0.5 0.5 0\n 0.1 0.2 0.7\n"


@pytest.mark.parametrize("evidence", ["1 1 1", "1\n1 1 1\n"])
def test_a_uai_file_with_its_evidence(eliminating, tmp_path, capsys, evidence):
    (tmp_path / "rain.txt").write_text(RAIN)
    (tmp_path / "seen").write_text(evidence)
    ja.save(tmp_path / "saved", ja.io.read(tmp_path / "rain.txt", evidence=tmp_path / "seen"))
    assert float(ja.exact.log_z(ja.load(tmp_path / "saved"))) == pytest.approx(np.log(0.35 + 0.06))
    assert main(["solve", str(tmp_path / "rain.txt"), "--evidence", str(tmp_path / "seen"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["solution"] == [0, 1] and report["objective"] == pytest.approx(-np.log(0.35))


@pytest.mark.parametrize(
    ("text", "evidence", "cause"),
    [
        (RAIN[:-5], "0", "truncated"),
        (RAIN + "1", "0", "line 13: there are more numbers"),
        (RAIN.replace("0.3", "-0.3"), "0", "not their logarithms"),
        (RAIN.replace("6\n", "5\n"), "0", "needs 6"),
        (RAIN, "1 1 3", "from 0 to 2"),
        (RAIN, "2 0 0 1 2", "probability 0"),
        (RAIN, "2\n1 0 0\n1 1 1\n", "2 cases of evidence"),
    ],
)
def test_a_bad_uai_file_names_its_cause(tmp_path, text, evidence, cause):
    (tmp_path / "rain.uai").write_text(text)
    (tmp_path / "seen").write_text(evidence)
    with pytest.raises(ja.io.FormatError, match=cause):
        ja.io.read(tmp_path / "rain.uai", evidence=tmp_path / "seen")


@pytest.mark.parametrize("name", ["Promedus_24", "CSP_12"])
def test_a_public_network(data, name):
    model = ja.io.read(data / f"uai/{name}.uai", evidence=data / f"uai/{name}.uai.evid")
    published = float((data / f"uai/{name}.uai.PR").read_text().split()[1]) * np.log(10)
    assert float(ja.exact.log_z(model)) == pytest.approx(published, abs=2e-3)
