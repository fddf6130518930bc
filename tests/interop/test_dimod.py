import itertools
import unittest

import dimod
import dimod.testing
import numpy as np
import pytest
import scipy.special
import scipy.stats

import jaxanneal as ja
from jaxanneal.interop.dimod import AnnealingSampler, Neal, batches, from_bqm, to_bqm
from tests import truth
from tests.truth import FALSE_ALARM, all_states, assert_mean

SAMPLER = AnnealingSampler()
LABELS = ["a", ("b", 1), 7, frozenset({2}), "", -1]


def random_bqm(labels, vartype="SPIN", seed=0):
    rng = np.random.default_rng(seed)
    pairs = {(u, v): rng.normal() for i, u in enumerate(labels) for v in labels[:i] if rng.random() < 0.7}
    return dimod.BQM({label: rng.normal() for label in labels}, pairs, 2.5, vartype)


def rows(samples, labels):
    return samples.record.sample[:, [samples.variables.index(label) for label in labels]]


@dimod.testing.load_sampler_bqm_tests(AnnealingSampler)
class TestDimodsOwnChecks(unittest.TestCase):
    def test_the_interface(self):
        dimod.testing.assert_sampler_api(SAMPLER)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_conversions_keep_every_energy(vartype):
    bqm = random_bqm(LABELS, vartype)
    model, labels = from_bqm(bqm, LABELS[::-1])
    states = all_states(6, model.levels)
    np.testing.assert_allclose(ja.energy(model, states), bqm.energies((states, LABELS[::-1])), atol=1e-5)
    assert to_bqm(model, labels) == bqm
    Q = np.random.default_rng(0).normal(size=(6, 6))
    x = all_states(6, (0, 1))
    np.testing.assert_allclose(to_bqm(ja.qubo(Q, offset=3)).energies(x), np.einsum("ri,ij,rj->r", x, Q, x) + 3)
    with pytest.raises(ValueError, match="a different one"):
        to_bqm(model, "aabbcc")


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_any_labels_and_a_large_offset_in_float64(vartype):
    bqm = random_bqm(LABELS, vartype)
    bqm.offset = 1e12
    samples = SAMPLER.sample(bqm, num_reads=5, seed=0)
    assert samples.record.energy.dtype == np.float64 and len(samples) == 5
    assert samples.first.sample == dimod.ExactSolver().sample(bqm).first.sample
    np.testing.assert_array_equal(samples.record.energy, bqm.energies(samples))


def test_a_fixed_beta_samples_its_boltzmann_law_and_no_other():
    bqm, states = random_bqm(LABELS[:4]), all_states(4, (-1, 1))
    samples = SAMPLER.sample(bqm, beta_range=(0.4, 0.4), num_sweeps=100, num_reads=8000, seed=0)
    counts = (rows(samples, LABELS[:4])[:, None] == states).all(2).sum(0)

    def chance(beta):
        law = scipy.special.softmax(-beta * bqm.energies((states, LABELS[:4])))
        return scipy.stats.chisquare(counts, 8000 * law).pvalue

    assert chance(0.4) > FALSE_ALARM > chance(0.5)


@pytest.mark.slow
def test_reads_at_given_betas_are_independent():
    """Free spins in a field: the mean over a call scatters as that of independent ones does."""
    bqm, up = dimod.BQM(dict.fromkeys(range(256), 1), {}, 0, "SPIN"), scipy.special.expit(-1)
    options = {"beta_range": (0.5, 0.5), "num_sweeps": 40, "num_reads": 32}
    counts = np.array([(SAMPLER.sample(bqm, seed=seed, **options).record.sample > 0).sum() for seed in range(20)])
    scatter = np.sum((counts - 256 * 32 * up) ** 2) / (256 * 32 * up * (1 - up))
    assert scipy.stats.chi2.sf(scatter, 20) > FALSE_ALARM


@pytest.mark.slow
def test_each_way_to_give_a_schedule_means_its_betas():
    bqm = random_bqm(list(range(30)))

    def reads(**options):
        return SAMPLER.sample(bqm, num_reads=8, seed=3, **options).record.sample.tolist()

    for shape, betas in {"geometric": [0.125, 0.25, 0.5], "linear": [0.125, 0.3125, 0.5]}.items():
        found = reads(beta_schedule_type=shape, beta_range=(0.125, 0.5), num_sweeps=6, num_sweeps_per_beta=2)
        assert found == reads(beta_schedule_type="custom", beta_schedule=np.repeat(betas, 2))
        assert found != reads(beta_schedule_type="custom", beta_schedule=betas)
    assert reads(beta_range=(0.1, 0.5), num_sweeps=1) == reads(beta_schedule_type="custom", beta_schedule=[0.5])


def test_initial_states_follow_their_labels():
    bqm = dimod.BQM({}, {("a", "b"): -1, ("c", "d"): -1}, 0, "SPIN")
    given = ([[0, 1, 0, 1], [1, 0, 1, 0]], ["d", "a", "c", "b"])  # 0/1 is converted, as dimod does
    for options in ({"num_sweeps": 0}, {"beta_range": (50, 50)}):
        samples = SAMPLER.sample(bqm, initial_states=given, initial_states_generator="tile", num_reads=3, **options)
        assert rows(samples, "abcd").tolist() == [[1, 1, -1, -1], [-1, -1, 1, 1], [1, 1, -1, -1]]


def test_a_seed_gives_the_same_reads_on_any_number_of_cores(monkeypatch):
    bqm = random_bqm(list(range(40)))
    alike = {"initial_states": dict.fromkeys(range(40), 1), "initial_states_generator": "tile"}

    def reads(cores, seed):
        monkeypatch.setattr(batches, "usable_cores", lambda: cores)
        return SAMPLER.sample(
            bqm, beta_range=(0.01, 0.01), num_sweeps=50, num_reads=128, seed=seed, **alike
        ).record.sample.tolist()

    assert reads(1, 2**40) == reads(8, 2**40) != reads(8, 0)
    assert reads(8, None) != reads(8, None)
    assert len(np.unique(reads(8, 0), axis=0)) == 128


@pytest.mark.slow
def test_an_interrupt_returns_the_reads_so_far():
    assert 0 < len(SAMPLER.sample(random_bqm(LABELS), num_reads=5000, interrupt_function=lambda: True)) < 5000


def test_problems_of_many_sizes_share_one_compilation(compilations):
    SAMPLER.sample(random_bqm([0, 1]))
    compilations.clear()
    for size in range(1, 65, 3):
        SAMPLER.sample(random_bqm(list(range(size)), seed=size), num_reads=1 + size % 16, num_sweeps=size)
    assert not compilations


@pytest.mark.parametrize(
    "composite",
    [
        lambda child: dimod.StructureComposite(child, LABELS, list(itertools.combinations(LABELS, 2))),
        dimod.TrackingComposite,
        lambda child: dimod.TruncateComposite(child, 3),
    ],
)
def test_inside_composites(composite):
    bqm = random_bqm(LABELS)
    samples = composite(SAMPLER).sample(bqm, num_reads=10, seed=0)
    assert samples.first.energy == pytest.approx(dimod.ExactSolver().sample(bqm).first.energy)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"beta_range": (0, 1)}, "geometric schedule cannot"),
        ({"beta_range": (-1, 1)}, "beta_range"),
        ({"beta_range": (1, 2, 3)}, "a pair"),
        ({"beta_schedule": [1, 2]}, "go together"),
        ({"beta_schedule_type": "custom", "beta_schedule": [1, 2], "num_sweeps": 3}, "makes 2"),
        ({"beta_schedule_type": "cubic"}, "beta_schedule_type"),
        ({"num_sweeps": 10, "num_sweeps_per_beta": 3}, "multiple"),
        ({"num_reads": 0}, "num_reads"),
        ({"seed": -1}, "seed"),
        ({"proposal_acceptance_criteria": "Barker"}, "proposal_acceptance_criteria"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        SAMPLER.sample(random_bqm(LABELS), **options)


def test_an_unknown_option_is_named():
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="chain_strength"):
        SAMPLER.sample(random_bqm(LABELS), chain_strength=2)


def test_a_fixed_beta_samples_a_ring_on_which_plain_metropolis_cycles():
    ring = dimod.BQM({}, {(i, (i + 1) % 4): -1 for i in range(4)}, 0, "SPIN")
    energies = ring.energies((all_states(4), range(4)))
    found = SAMPLER.sample(ring, beta_range=(0.5, 0.5), num_sweeps=100, num_reads=8000, seed=0).record.energy
    assert_mean(found, scipy.special.softmax(-0.5 * energies) @ energies)


def test_habits_from_dwave_samplers():
    bqm, runs = random_bqm(list(range(40))), []
    for _ in range(2):
        np.random.seed(7)
        runs.append(Neal().sample(bqm, num_reads=9, num_sweeps=2))
    np.random.seed(7)
    runs.append(Neal().sample(bqm, num_reads=9, num_sweeps=2, beta_range=runs[0].info["beta_range"]))
    reads = [run.record.sample.tolist() for run in [*runs, Neal().sample(bqm, num_reads=9, num_sweeps=2)]]
    assert reads[0] == reads[1] == reads[2] != reads[3]


@pytest.mark.slow
def test_an_interrupt_that_raises_returns_the_reads_so_far():
    assert 0 < len(SAMPLER.sample(random_bqm(LABELS), num_reads=5000, interrupt_function=lambda: 1 / 0)) < 5000


@pytest.mark.slow
def test_a_random_order_keeps_the_law():
    bqm = random_bqm(LABELS[:4])
    energies = bqm.energies((all_states(4), LABELS[:4]))
    found = SAMPLER.sample(bqm, beta_range=(0.4, 0.4), num_sweeps=200, num_reads=4000, randomize_order=True, seed=0)
    assert_mean(found.record.energy, scipy.special.softmax(-0.4 * energies) @ energies)


@pytest.mark.cpu
def test_a_few_reads_of_small_models_share_one_program_and_keep_the_law(compilations):
    model, sampler = truth.glass(4), AnnealingSampler()
    sampler.sample(to_bqm(truth.glass(100)), num_sweeps=10)
    compilations.clear()
    options = {"num_reads": 32, "num_sweeps": 30, "beta_range": (0.7, 0.7)}
    reads = np.concatenate([sampler.sample(to_bqm(model), seed=seed, **options).record.sample for seed in range(200)])
    assert truth.p_value(reads, truth.boltzmann(model, 1 / 0.7)) > truth.FALSE_ALARM
    assert truth.p_value(reads, truth.boltzmann(model, 1 / 0.9)) < truth.FALSE_ALARM
    assert not compilations
    large = truth.glass(128, density=0.1)
    truth.assert_local_minima(large, sampler.sample(to_bqm(large), num_reads=5, num_sweeps=3).record.sample)


@pytest.mark.slow
def test_every_sampler_starts_from_initial_states_and_sample_takes_a_time_limit():
    sampler, bqm = AnnealingSampler(), dimod.generators.ran_r(1, 40, seed=0)
    best = sampler.sample(bqm, num_reads=50, seed=0).first
    assert sampler.sample(bqm, time_limit=1e-9, initial_states=best.sample).first.energy == best.energy
    assert sampler.sample(dimod.generators.combinations(30, 4), time_limit=1).first.energy == 0
    with pytest.raises(ValueError, match="give it or them"):
        sampler.sample(bqm, time_limit=1, num_reads=2)

    poly = dimod.BinaryPolynomial({"abc": -2, "a": 1, "b": 1.5, "c": 1}, "BINARY")
    starts = [[0, 0, 0], [1, 1, 1]], "cab"
    frozen = {"beta_schedule_type": "custom", "beta_schedule": [1e9]}
    assert sampler.sample_poly(poly, initial_states=starts, **frozen).record.energy.tolist() == [0, 1.5]
    with pytest.raises(ValueError, match="each of the model's variables"):
        sampler.sample_poly(poly, initial_states={"a": 1})
    cqm, count = dimod.CQM(), dimod.Integers("xyz")
    cqm.set_objective(0 * (total := sum(k * each for k, each in zip((1009, 2003, 3001), count, strict=True))))
    cqm.add_constraint(total == 1009 * 71 + 2003 * 50 + 3001 * 33)
    assert sampler.sample_cqm(cqm, time_limit=1e-9, initial_states={"x": 71, "y": 50, "z": 33}).first.is_feasible
