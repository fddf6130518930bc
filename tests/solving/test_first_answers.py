"""What `solve` has before any compilation, what it tells on the way, and how it keeps a time limit."""

import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.solving import budget
from jaxanneal.solving.replica_counts import replicas_within
from jaxanneal.solving.task import as_task
from tests import truth

RANDOM = np.random.default_rng(0)
GRID = ja.graphs.lattice((12, 12))
MODELS = {
    "sparse": ja.ising(RANDOM.normal(size=GRID.num_edges), graph=GRID),
    "dense": ja.qubo(RANDOM.normal(size=(60, 60))),
    "labels": ja.potts(0.5, RANDOM.normal(size=(144, 3)), graph=GRID, levels=3),
    "packing": ja.constrained(-RANDOM.random(40), RANDOM.random((3, 40)), upper=5),
    "cover": ja.constrained(RANDOM.random(40), RANDOM.random((9, 40)) < 0.2, lower=1),
    "tour": ja.tsp(RANDOM.random((50, 2))),
}


@pytest.mark.enumerates
def test_a_small_problem_is_solved_exactly_and_nothing_is_compiled(compilations):
    model = truth.glass(16, density=0.5)
    found = ja.solve(0, model, time_limit=60)
    assert (found.stopped, found.method, found.compile_seconds, compilations) == ("optimum", "enumeration", 0, [])
    assert found.best_energy == pytest.approx(truth.energies(model, truth.all_states(16)).min())
    assert found.trace.best_energy.tolist() == found.best_energies.tolist() == [found.best_energy]


@pytest.mark.enumerates
def test_an_infeasible_small_problem_is_not_called_an_optimum():
    found = ja.solve(0, ja.constrained([1, 1], [[1, 1], [1, 1], [1, 0]], lower=[2, 0, 1], upper=[2, 1, 1]))
    assert not found.feasible and found.stopped == "schedule" and found.violated == (0,)
    with pytest.raises(ValueError, match="start"):
        ja.solve(0, ja.qubo(np.eye(3)), start=[1, 0])


@pytest.mark.parametrize("kind", MODELS)
def test_there_is_a_feasible_answer_before_anything_is_compiled(kind, compilations):
    model, seen = MODELS[kind], []
    found = ja.solve(0, model, time_limit=1e-9, callback=seen.append)
    assert found.feasible and found.sweeps == 0 and not compilations
    assert found.best_energy == seen[-1].best_energy == pytest.approx(model.host_energy(found.best_state))
    if kind in ("sparse", "dense", "labels", "tour"):
        draw = np.random.default_rng(1)
        chance = [
            draw.permutation(50) if kind == "tour" else draw.choice(model.alphabet, model.size) for _ in range(99)
        ]
        assert found.best_energy < min(map(model.host_energy, chance))


def test_a_first_answer_keeps_the_clamp():
    held = np.arange(144) % 2 == 0
    assert (ja.solve(0, MODELS["labels"], time_limit=1e-9, clamp=(held, 2)).best_state[held] == 2).all()


def test_the_callback_sees_each_improvement_in_the_users_terms():
    model, seen = MODELS["sparse"], []
    found = ja.solve(0, model, callback=seen.append)
    energies = [model.host_energy(each.best_state) for each in seen]
    assert len(seen) > 1 and (np.diff(energies) < 0).all() and energies[-1] == pytest.approx(found.best_energy)
    assert {each.stopped for each in seen} == {"running"}


@pytest.mark.cpu
def test_compilation_is_timed_and_warned_of():
    def solve():
        return ja.solve(0, MODELS["dense"], time_limit=0.2, replicas=5, cache=False)

    with pytest.warns(ja.solving.CompilationWarning, match="compilation took"):
        first = solve()
    assert 0.1 < first.compile_seconds < first.seconds
    assert any(solve().compile_seconds == 0 for _ in range(4))  # a later run may need a start of its own


@pytest.mark.slow
def test_a_long_limit_includes_the_search_that_no_limit_would_make(monkeypatch):
    plain, offered = ja.solve(3, MODELS["sparse"]), []
    search_untimed = budget._search_untimed

    def watched(search, start):
        search.best.state = None  # so that only the untimed search can supply the answer
        search_untimed(search, start)
        offered.append(search.energy)
        search.stopping.target = search.energy

    monkeypatch.setattr(budget, "_search_untimed", watched)
    monkeypatch.setattr(budget, "_UNTIMED_FROM", 0)
    found = ja.solve(3, MODELS["sparse"], time_limit=600)
    assert offered == [pytest.approx(plain.best_energy)] and (found.best_state == plain.best_state).all()


@pytest.mark.cpu
def test_a_short_limit_on_a_heavy_problem_gets_fewer_replicas():
    heavy = as_task(ja.potts(0.8, graph=ja.graphs.lattice((64, 64)), levels=256), None)
    assert replicas_within(heavy, 0.5, 128) < replicas_within(heavy, 600, 128) == 128
    assert replicas_within(as_task(MODELS["sparse"], None), 0.5, 128) == 128
