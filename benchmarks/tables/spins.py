"""Cuts and QUBOs, beside dwave-samplers, OpenJij, THRML and simulated-bifurcation."""

import functools
import itertools
from pathlib import Path

import numpy as np
from support import peers

from tables.timing import (
    answers,
    first_and_warm,
    in_new_process,
    our_library,
    our_search,
    race,
    read,
    restarts,
    seconds,
    times,
)

EASY = [*(f"gset/G{number}" for number in (1, 6, 11, 18, 43)), "qubo/bqp250-1.sparse", "spinglass/g05_100.0"]
SWEEPS = 1000


def lowest_energy(name):
    from common import best_known

    return best_known(name) * (1 if name.startswith("qubo") else -1)


def dwave_restarts(spins, target):
    """Each core makes ten reads of 1,000 sweeps, and then one of 10,000, in turn."""
    run = peers.dwave(spins)
    lengths = itertools.cycle([SWEEPS] * 10 + [10 * SWEEPS])
    return restarts(lambda seed, _: run(next(lengths), 1, seed)[0], target)


def best_cuts():
    yield ["Seconds", *first_and_warm("`solve`", "dwave-samplers")]
    for name in EASY:
        best = lowest_energy(name)
        ours = race(our_search, functools.partial(read, name), best, best=best, seeds=3)
        theirs = race(dwave_restarts, peers.plain(read(name)), best, best=best, seeds=3, compiles=False)
        yield [Path(name).name.removesuffix(".sparse"), *ours, *theirs]


def milliseconds_to_solution():
    """The rows, less their header. It also draws the picture."""
    our_library()
    from support import time_to_solution as tuned

    def cell(trial):
        middle, low, high = (f"{float(f'{1000 * each:.2g}'):,.10g}" for each in (trial.time, *trial.interval))
        return f"{middle} ({low} to {high})" if trial.hits else f"over {low}"

    solvers = *tuned.OURS, tuned.DEFAULTS, tuned.SAME
    results = {name: {solver: tuned.measure(name, solver, 2) for solver in solvers} for name in EASY}
    tuned.draw(results, Path(__file__).parents[2] / "docs/pictures/time-to-solution.png")
    return [
        [Path(name).name.removesuffix(".sparse"), *(cell(tuned.fastest(trials)) for trials in row.values())]
        for name, row in results.items()
    ]


def time_to_solution():
    ours = "`anneal`", "`population_anneal`", "`anneal`, one core"
    yield ["Milliseconds", *ours, "dwave-samplers", "The same, our temperatures"]
    yield from in_new_process(milliseconds_to_solution)


def large_cuts():
    yield ["Graph", "Best known cut", "Cut found", "Seconds"]
    for name in "G22", "G55", "G67", "G70", "G77", "G81":
        best = lowest_energy(f"gset/{name}")
        (found,) = answers(our_search, functools.partial(read, f"gset/{name}"), best, 60, repeats=0)
        yield [name, f"{-best:,.0f}", f"{-found.value:,.0f}", seconds(found.seconds)]


def cut_problem(name):
    import jaxanneal as ja

    if name.startswith("G") and name[1].isdigit():
        return read(f"gset/{name}")
    graph = ja.graphs.complete(2000)
    random = np.random.default_rng(0)
    weights = random.normal(size=graph.num_edges) if "Gaussian" in name else random.choice([-1, 1], graph.num_edges)
    return ja.maxcut(weights, graph=graph)


def our_reads(name, driver, replicas, sweeps, options=None, cores=None):
    import jax

    run = getattr(our_library(), driver)
    model = cut_problem(name)
    options = {"sweeps": sweeps, "replicas": replicas, "devices": jax.devices()[:cores], **(options or {})}
    return lambda seed: np.asarray(run(seed, model, **options).energies, float)


def peers_reads(peer, arguments, reads, sweeps):
    return functools.partial(peer(*arguments), sweeps, reads)


def thrml_reads(*arguments):
    run = peers.thrml_gibbs(*arguments)

    def answer(_):
        run()

    return answer


def mean_cut(energies):
    return f"{-energies.mean():,.0f} ± {energies.std(ddof=1) / len(energies) ** 0.5:.0f}"


def reads_per_second():
    import jaxanneal as ja

    yield ["Graph", "Solver", "Reads", "First, s", "Warm, s", "Reads per second", "Mean cut"]
    for name in "G1", "G22", "G81", "Complete, ±1":
        model = cut_problem(name)
        spins = peers.plain(model)
        ends = [float(end) for end in ja.schedules.temperature_range(model)]
        reads = 32 if name in ("G1", "G22") else 8 if name == "G81" else 2
        solvers = {
            "`anneal`": (256, our_reads, name, "anneal", 256, SWEEPS),
            "dwave-samplers": (reads, peers_reads, peers.dwave, [spins], reads, SWEEPS),
        }
        if name.startswith("G"):
            solvers |= {
                "`anneal`, one core": (128, our_reads, name, "anneal", 128, SWEEPS, None, 1),
                "dwave-samplers, our temperatures": (reads, peers_reads, peers.dwave, [spins, ends], reads, SWEEPS),
                "OpenJij": (8, peers_reads, peers.openjij, [spins], 8, SWEEPS),
                "THRML": (6.4, thrml_reads, spins, np.sqrt(np.prod(ends)), 64, SWEEPS // 10),
            }
        for row, (solver, (count, *arguments)) in enumerate(solvers.items()):
            is_peer = arguments[0] is peers_reads
            found = answers(*arguments, compiles=not is_peer, repeats=1 if is_peer or name[0] != "G" else 3)
            cut = "" if solver == "THRML" else mean_cut(found[1].value)
            rate = count / np.median([answer.seconds for answer in found[1:]])
            yield ["" if row else name, solver, count, *times(found), seconds(rate), cut]


def other_searches():
    yield ["Graph", "Method", "Sweeps", "First, s", "Warm, s", "Best cut", "Mean cut"]
    for name, sweeps in ("G22", 1000), ("Complete, Gaussian", 100):
        spins = peers.plain(cut_problem(name))
        methods = {
            "`anneal`": (our_reads, name, "anneal", 128, sweeps),
            "`mean_field_anneal`": (our_reads, name, "mean_field_anneal", 128, sweeps),
            "`bifurcate`, discrete": (our_reads, name, "bifurcate", 128, sweeps, {"discrete": True}),
            "`bifurcate`, ballistic": (our_reads, name, "bifurcate", 128, sweeps, {"discrete": False}),
        }
        for mode in "discrete", "ballistic":
            methods[f"The package, {mode}"] = peers_reads, peers.bifurcation, [spins, mode], 128, sweeps
        for row, (method, arguments) in enumerate(methods.items()):
            found = answers(*arguments, compiles=arguments[0] is not peers_reads)
            energies = found[1].value
            yield ["" if row else name, method, sweeps, *times(found), f"{-energies.min():,.0f}", mean_cut(energies)]


def many_bqms(module):
    import importlib

    from support.small_calls import READS, SWEEPS, problems

    sample = importlib.import_module(module).SimulatedAnnealingSampler().sample
    bqms = list(problems())
    return lambda seed: np.mean(
        [sample(bqm, num_reads=READS, num_sweeps=SWEEPS, seed=seed).record.energy for bqm in bqms]
    )


def small_problems():
    yield ["Sampler", "First, s", "Warm, s", "Mean energy"]
    for name, module in {"jaxanneal": "jaxanneal.interop.dimod", "dwave-samplers": "dwave.samplers"}.items():
        found = answers(many_bqms, module)
        yield [name, *times(found), f"{found[1].value:.1f}"]


TABLES = best_cuts, time_to_solution, large_cuts, reads_per_second, small_problems, other_searches
