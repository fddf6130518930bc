"""QUBOs that are mostly penalties: `solve` beside dwave-samplers, and beside `solve` on the same problem as rows.

    python benchmarks penalties [KIND ...] [alone] [public]

Every solver gets 2 warm seconds on all the cores. "alone" leaves out dwave-samplers. "public" runs only the checks on
public files.
"""

import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import data, finish, start, timed, verdict
from support import penalised
from tables.timing import CORES

import jaxanneal as ja
from jaxanneal.solving.penalties.finding import Quadratic, find_rows

SECONDS = 2
FACTORS = 1, 10, 1000  # times the least safe penalty


def warm_solve(problem, seconds=SECONDS, **options):
    with warnings.catch_warnings(action="ignore", category=ja.solving.CompilationWarning):
        while (found := ja.solve(0, problem, time_limit=seconds, **options)).compile_seconds > 0.05 * seconds:
            pass
    return found


def on_every_core(search):
    with ThreadPoolExecutor(CORES) as pool:
        return min(pool.map(search, range(CORES)))


def by_tabu(bqm, **options):
    from dwave.samplers import TabuSampler

    return on_every_core(
        lambda seed: TabuSampler().sample(bqm, timeout=1000 * SECONDS, seed=seed, **options).first.energy
    )


def by_annealing(bqm):
    """Runs of doubling length, until the time is up."""
    from dwave.samplers import SimulatedAnnealingSampler

    def search(seed):
        deadline, sweeps, best = time.perf_counter() + SECONDS, 500, np.inf
        while time.perf_counter() < deadline:
            options = {"num_reads": 8, "interrupt_function": lambda: time.perf_counter() > deadline}
            best = min(
                best,
                SimulatedAnnealingSampler().sample(bqm, num_sweeps=sweeps, seed=seed + sweeps, **options).first.energy,
            )
            sweeps *= 2
        return best

    return on_every_core(search)


def lowest_state(bqm):
    """By our search and by tabu search, whichever does better."""
    from dwave.samplers import TabuSampler

    found = (
        ja.solve(0, bqm, sweeps=300, replicas=32).sample,
        TabuSampler().sample(bqm, timeout=100, seed=0).first.sample,
    )
    return min(found, key=bqm.energy)


def rows(kinds, with_peers=True):
    """For each QUBO: its name, the factor on its penalty, and the energies of the rows, of ours and of the peers."""
    for make in kinds:
        for size in penalised.SIZES[make]:
            cqm = penalised.as_cqm(*make(np.random.default_rng(size), size))
            stated = warm_solve(cqm)
            safe = penalised.least_safe_penalty(cqm, stated.objective, lowest_state)
            for factor in FACTORS:
                bqm = penalised.as_bqm(cqm, factor * safe)
                peers = (by_tabu(bqm), by_annealing(bqm)) if with_peers else ()
                yield (
                    f"{make.__name__.replace('_', ' ')} of {size}",
                    factor,
                    stated.objective,
                    warm_solve(bqm).objective,
                    *peers,
                )


def public():
    path = data("qubo/portfolio.qs.xz")
    found = ja.solve(0, path, time_limit=20)
    verdict(
        f"portfolio.qs within 0.5% of -103,821 in 20 s ({found.objective:,.0f})", found.objective <= -0.995 * 103_821
    )
    for name in (
        "gset/G1",
        "gset/G11",
        "qubo/bqp50-1.sparse",
        "qubo/be100.1.sparse",
        "qubo/gka10b.sparse",
        "spinglass/ising2.5-300_5555",
    ):
        model = ja.io.read(data(name))
        looking, whole = timed(lambda: find_rows(Quadratic.of(model), bool))[0], timed(lambda: ja.solve(0, model))  # noqa: B023
        verdict(
            f"{name}: looking costs under 5% ({looking / whole[0]:.1%})",
            looking < 0.05 * whole[0] and not whole[1].penalties,
        )


if __name__ == "__main__":
    start()
    kinds = [make for make in penalised.SIZES if make.__name__ in sys.argv]
    kinds = kinds or ([] if "public" in sys.argv else penalised.SIZES)
    for name, factor, stated, ours, *peers in rows(kinds, "alone" not in sys.argv):
        energies = ", ".join(f"{energy:.8g}" for energy in (ours, stated, *peers))
        is_level = ours <= min(peers, default=ours) + 1e-6 * abs(ours) and ours <= stated + 0.01 * abs(stated) + 1e-6
        verdict(f"{name}, penalty x {factor}: level with the rows and the peers ({energies})", is_level)
    if "public" in sys.argv or not sys.argv[1:]:
        public()
    finish()
