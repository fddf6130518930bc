"""Clauses and constrained programmes in 10 s each, with no settings, beside CP-SAT and dwave-samplers in equal time.

Arguments pick the instances whose names contain them. The peers get every tenth knapsack.
"""

import multiprocessing
import sys

import constraint_peers as peers
import numpy as np
from common import best_known, data, finish, start, verdict
from programmes import load

import jaxanneal as ja

SECONDS, LONGER = 10, {"cnf/f600.cnf": 60}
RANDOM_MAXSAT = [f"maxsat/{name}-1.cnf" for name in ("s2v120c1200", "s3v70c1000", "s3v110c800")]
QUADRATIC = [f"qplib/QPLIB_{number}.opb" for number in ("0067", "2512", "3714", "3815")]
KNAPSACKS = "mknap/mknapcb1.txt", "mknap/mknapcb5.txt"
TARGETS = {  # the gap, in per cent
    **dict.fromkeys(["cnf/uf250-01.cnf", "cnf/uf250-02.cnf", "cnf/f600.cnf"], 0),
    **{f"maxsat/{path.name}": 1 for path in sorted(data("maxsat").glob("*.wcnf"))},
    **dict.fromkeys([*RANDOM_MAXSAT, "maxsat/t3g3-5555.spn.wcnf"], 0),
    **dict.fromkeys(["scp/scp41.txt", "scp/scpa1.txt", "gap/c05100.txt", "gap/c10100.txt"], 1),
    "gap/d10100.txt": 2,
    **{f"miplib/{name}.mps": 1 for name in ("p0033", "lseu", "stein45")},
    "miplib/harp2.mps.gz": None,
    **dict.fromkeys(QUADRATIC, 0.5),
    **dict.fromkeys(KNAPSACKS, 0.05),
}


def compare(pool, name, problem):
    """Each solver's gap. Ours may stop at the best known value, so it never gains by beating that."""
    model, seconds = load(name, problem), LONGER.get(name, SECONDS)
    best = best_known(name, problem) * (-1 if name in KNAPSACKS else 1)
    ja.solve(1, model, time_limit=1)  # to compile
    found = ja.solve(0, model, time_limit=seconds, target=best)
    states = [found.best_state]
    if problem % 10 == 1:
        given = peers.plain(model), seconds
        states.append(pool.apply(peers.cp_sat, given))
        states.append(
            min(
                pool.starmap(peers.dwave, [(*given, seed) for seed in range(peers.CORES)]),
                key=lambda x: value(model, x),
            )
        )
    gaps = [max(100 * (value(model, state) - best) / (abs(best) or 100), 0) for state in states]
    print(
        f"| {name} {problem} | {best:.0f} | {found.seconds:.1f} s | {' | '.join(f'{gap:.3f}' for gap in gaps)} |",
        flush=True,
    )
    return gaps


def value(model, state):
    return np.inf if state is None or not ja.feasible(model, state) else model.host_energy(state)


if __name__ == "__main__":
    start()
    print("| Instance | Best known | Our time | Our gap, % (false clauses for SAT) | CP-SAT | dwave-samplers |")
    with multiprocessing.get_context("spawn").Pool(peers.CORES) as pool:  # OR-Tools and highspy cannot share a process
        for name in filter(lambda name: any(part in name for part in sys.argv[1:] or [""]), TARGETS):
            gaps = [compare(pool, name, problem + 1) for problem in range(30 if name in KNAPSACKS else 1)]
            mean, (ours, cp_sat, dwave) = np.mean([each[0] for each in gaps]), np.mean(gaps[::10], 0)
            if TARGETS[name] is not None:
                verdict(f"{name} within {TARGETS[name]}% ({mean:.3f})", mean <= TARGETS[name])
            verdict(f"{name} better than dwave-samplers, or both at the best known", ours < dwave or ours == 0)
            if name in RANDOM_MAXSAT + QUADRATIC:
                verdict(f"{name} at least as good as CP-SAT", ours <= cp_sat)
    finish()
