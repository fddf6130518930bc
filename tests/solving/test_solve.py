import os
import pickle
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.families.spins.sweeps.colour_blocks import ColourBlocks
from jaxanneal.solving import methods
from jaxanneal.solving.search import Search
from jaxanneal.solving.spins import renormalisation
from jaxanneal.solving.task import as_task
from tests import truth

EXAMPLE = Path(__file__).parents[2] / "examples/planted.gset"
GLASS, STATES = truth.glass(12, density=0.3), truth.all_states(12)
ENERGIES = truth.energies(GLASS, STATES)


@pytest.mark.slow
def test_a_path_a_problem_a_model_and_a_kernel_give_one_answer():
    problem = ja.io.read_problem(EXAMPLE)
    found = [ja.solve(0, given) for given in (str(EXAMPLE), problem, problem.model, ja.metropolis(problem.model))]
    assert [each.objective for each in found] == [392, 392, -392, -392]
    assert {(each.best_energy, each.stopped, each.feasible) for each in found} == {(-392, "schedule", True)}
    assert len({each.best_state.tobytes() for each in found}) == 1


def test_the_energy_is_summed_in_float64():
    found = ja.solve(0, ja.ising(GLASS.couplings, GLASS.biases, graph=GLASS.graph, offset=1e9))
    assert found.best_energy - 1e9 == pytest.approx(ENERGIES.min(), abs=1e-6)


def test_it_says_why_it_stopped():
    found = ja.solve(0, GLASS, target=ENERGIES.min() + 1e-9, time_limit=100)
    assert (found.stopped, found.best_energy) == ("target", pytest.approx(ENERGIES.min()))
    found = ja.solve(0, GLASS, target=ENERGIES.min() - 1e-7, time_limit=0.5)  # too near for float32 to tell
    assert found.stopped == "time-limit" and found.seconds >= 0.5


@pytest.mark.parametrize("method", ["anneal", "population", "tempering", "mean-field"])
@pytest.mark.slow
def test_a_clamp_holds(method):
    best, mask = STATES[ENERGIES.argmin()], np.arange(12) < 3
    found = ja.solve(0, GLASS, method=method, clamp=(mask, -best))
    assert found.best_energy == pytest.approx(ENERGIES[(-best == STATES)[:, mask].all(1)].min())
    assert (found.best_state == -best)[mask].all()


@pytest.mark.slow
def test_the_answer_is_never_worse_than_the_start():
    model = ja.io.read(EXAMPLE)
    assert ja.solve(0, model, sweeps=1).best_energy > -392
    assert ja.solve(0, model, sweeps=1, start=ja.solve(0, model)).best_energy == -392


def test_ctrl_c_returns_the_best_so_far_and_restores_the_handler(monkeypatch):
    stop, before = Search._stop, signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(Search, "_stop", lambda *args: os.kill(os.getpid(), signal.SIGINT) or stop(*args))
    found = ja.solve(0, GLASS, sweeps=10**6)
    assert found.stopped == "interrupt" and found.sweeps < 10**4
    assert found.best_energy == pytest.approx(truth.energies(GLASS, found.best_state))
    assert signal.getsignal(signal.SIGINT) is before


def test_it_runs_in_threads():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(ja.solve, 0, GLASS).result().best_energy == pytest.approx(ENERGIES.min())


@pytest.mark.parametrize("options", [{"time_limit": 0}, {"target": np.nan}, {"method": "magic"}, {"sweeps": 0.5}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ja.solve(0, GLASS, **options)


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(TypeError, match="use anneal"):
        jax.jit(lambda key: ja.solve(key, GLASS))(jax.random.key(0))
    with pytest.raises(TypeError, match="ising, qubo"):
        ja.solve(0, np.eye(3))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["anneal", "population", "mean-field"])
def test_a_long_run_cools_once_through_its_segments(monkeypatch, method):
    monkeypatch.setattr(methods, "_SEGMENT", 256)
    monkeypatch.setattr(methods, "_TRACED", 250)
    found = ja.solve(0, GLASS, method=method, sweeps=1000)
    assert (found.sweeps, found.runs, len(found.trace.energy)) == (1000, 1, 250)
    assert np.ptp(np.diff(np.log(found.trace.temperature))) < 1e-5
    assert found.best_energy == pytest.approx(ENERGIES.min())


def test_the_memory_of_a_run_does_not_follow_its_length():
    ja.solve(0, GLASS)
    tracemalloc.start()
    found = ja.solve(0, GLASS, sweeps=10**8, target=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.stopped == "target" and peak < 5e7


def test_a_heavy_problem_starts_with_a_short_run_and_freezes_in_place_of_a_descent(monkeypatch):
    monkeypatch.setattr(methods, "HEAVY_SWEEP", 1)
    monkeypatch.setattr(methods, "_FIRST_WORK", 1)
    assert methods.METHODS["anneal"](as_task(GLASS, None), None).shortest == 4
    found = ja.solve(0, GLASS, sweeps=30)
    assert found.trace.acceptance[-1] == 0
    truth.assert_local_minima(GLASS, found.best_state)


def test_a_solution_has_what_an_anneal_result_has():
    found = pickle.loads(pickle.dumps(ja.solve(0, model=GLASS)))
    assert found.states.shape == found.final_states.shape == (found.replicas, 12) and found.states is found.best_states
    np.testing.assert_allclose(found.energies, truth.energies(GLASS, found.states), atol=1e-4)
    fields = {name for name in [*dir(ja.AnnealResult), *ja.AnnealResult.__dataclass_fields__] if name[0] != "_"}
    assert fields - {"checkpoint"} <= set(dir(found))  # a search is many runs, so it cannot be continued as one


@pytest.mark.slow
def test_the_states_of_a_reduced_model_are_the_users():
    random = np.random.default_rng(0)
    model = ja.qubo(random.normal(size=900), graph=ja.Graph(random.integers(400, size=(900, 2)), 400))
    found = ja.solve(0, model, sweeps=10, replicas=16)
    np.testing.assert_allclose(found.best_energies, truth.energies(model, found.best_states), atol=1e-3)


@pytest.mark.slow
@pytest.mark.cpu
def test_a_kernel_keeps_the_sweep_that_it_was_given(monkeypatch):
    swept = []
    run = ColourBlocks.run
    monkeypatch.setattr(ColourBlocks, "run", lambda *args: swept.append(True) or run(*args))
    found = ja.solve(0, ja.metropolis(GLASS, sweep="coloured"), sweeps=100)
    assert swept and found.best_energy == pytest.approx(ENERGIES.min())


@pytest.mark.slow
def test_an_earlier_solve_does_not_change_the_method_of_a_later_one(monkeypatch):
    graph = ja.graphs.lattice((50, 50))
    model = ja.ising(np.random.default_rng(0).choice([-1, 1], graph.num_edges), graph=graph)
    calls = []
    improve = renormalisation._BlockSearch.improve
    monkeypatch.setattr(renormalisation._BlockSearch, "improve", lambda *args: calls.append(True) or improve(*args))
    ja.solve(0, model, time_limit=0.1)
    ja.solve(0, model, time_limit=1, strategy=ja.solving.Renormalisation(seconds_to_compile=0))
    assert calls
    calls.clear()
    ja.solve(0, model, time_limit=1)
    assert not calls
