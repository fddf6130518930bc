"""Two halves of a run equal the unbroken run, bit for bit."""

import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxanneal as ja
from tests import truth

pytestmark = pytest.mark.slow
GLASS = truth.glass(140, density=0.05)  # with Gaussian couplings, so that running energies drift
SCHEDULE = np.geomspace(4, 0.7, 300)
SECOND_HALVES = """
import sys, numpy as np, jaxanneal as ja
ja.configure_cpu(2)
model, *results = (ja.load(f"{sys.argv[1]}/{name}") for name in ("model", "sample", "tempering", "population"))
ja.save(f"{sys.argv[1]}/sample", ja.sample(None, model, 1.5, samples=7, thin=3, start=results[0]))
ja.save(f"{sys.argv[1]}/tempering", ja.parallel_tempering(None, model, sweeps=600, thin=100, start=results[1]))
rest = np.geomspace(4, 0.7, 300)[131:]
ja.save(f"{sys.argv[1]}/population", ja.population_anneal(None, model, rest, start=results[2]))
"""


def assert_same(ours, theirs, fields):
    for name in fields.split():
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)


@pytest.mark.cpu
def test_halves_through_a_file_and_a_new_process(tmp_path):
    def runs(samples, sweeps, steps):
        return {
            "sample": ja.sample(1, GLASS, 1.5, samples=samples, burn_in=10, thin=3),
            "tempering": ja.parallel_tempering(2, GLASS, sweeps=sweeps, burn_in=100, thin=100, ladders=4),
            "population": ja.population_anneal(3, GLASS, SCHEDULE[:steps], replicas=64, lead_in=20),
        }

    for name, thing in (runs(5, 600, 131) | {"model": GLASS}).items():
        ja.save(tmp_path / name, thing)
    subprocess.run([sys.executable, "-c", SECOND_HALVES, tmp_path], check=True)
    whole = runs(12, 1200, 300)
    sampled, tempered, cooled = (ja.load(tmp_path / name) for name in whole)
    assert_array_equal(sampled.values, whole["sample"].values[5:])
    assert_same(sampled, whole["sample"], "final_states acceptance")
    assert_array_equal(tempered.energies, whole["tempering"].energies[6:])
    assert_same(tempered, whole["tempering"], "final_states temperatures swap_rates round_trips best_states sweeps")
    assert_array_equal(cooled.trace.log_z, whole["population"].trace.log_z[131:])
    assert_same(cooled, whole["population"], "final_states log_z stderr families best_states")


@pytest.mark.parametrize(
    ("steps", "either_hardware"), [(3, "as it is"), (16, "accelerator")], indirect=["either_hardware"]
)
def test_a_population_resumes_under_jit_from_any_sweep(steps, either_hardware):
    ring = ja.ising(1.0, graph=ja.graphs.lattice(8))

    @jax.jit
    def both(key):
        half, whole = (ja.population_anneal(key, ring, SCHEDULE[:k], replicas=8, lead_in=0) for k in (steps, 21))
        return ja.population_anneal(None, ring, SCHEDULE[steps:21], start=half), whole

    assert_same(*both(jax.random.key(0)), "final_states log_z families")


def test_your_own_energy_and_annealing_resume_too():
    kernel = ja.hastings(lambda x: jnp.sum(x["a"] ** 2), ja.random_walk(), {"a": [0.0, 0.0]})
    half, whole = (ja.sample(0, kernel, 1.0, samples=count, burn_in=0, replicas=2) for count in (4, 8))
    assert_array_equal(ja.sample(None, kernel, 1.0, samples=4, start=half).values["a"], whole.values["a"][4:])
    model = truth.glass(12, integer=True)
    half, whole = (ja.anneal(0, model, SCHEDULE[:count]) for count in (50, 300))
    assert_same(ja.anneal(None, model, SCHEDULE[50:], start=half), whole, "final_states energies")


def test_what_cannot_go_on_says_so(tmp_path):
    ring = ja.ising(1.0, graph=ja.graphs.lattice(8))
    sampled = ja.sample(0, ring, 1.0, samples=1, burn_in=0)
    with pytest.raises(TypeError, match="earlier result of parallel_tempering"):
        ja.parallel_tempering(None, ring, start=sampled)
    with pytest.raises(ValueError, match="the same model"):
        ja.sample(None, truth.glass(9), 1.0, samples=1, start=sampled)
    with pytest.warns(UserWarning, match="log_z will be NaN"):
        assert np.isnan(ja.population_anneal(0, ring, [1.0], start=sampled).log_z)
    for result in ja.ais(0, ring, 3.0), ja.mean_field(ring, 3.0), ja.anneal(0, ring, [1.0]):
        ja.save(tmp_path / "result", result)
        jax.tree.map(assert_array_equal, ja.load(tmp_path / "result"), result)


@pytest.mark.filterwarnings("ignore:the weights have collapsed")
def test_results_of_runs_of_any_length_can_be_carried_by_a_users_loop():
    ring = ja.ising(1.0, graph=ja.graphs.lattice(8))
    for run in (
        lambda sweeps: ja.sample(0, ring, 1.0, samples=1, burn_in=sweeps),
        lambda sweeps: ja.population_anneal(0, ring, [1.0], lead_in=sweeps, replicas=8),
    ):
        chex.assert_trees_all_equal_shapes_and_dtypes(run(2), run(11))
