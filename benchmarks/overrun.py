"""By how much a warm `solve` overruns its time limit, on a large problem of each kind."""

import sys
import warnings

import cases
from common import finish, once, start, verdict

import jaxanneal as ja

LIMIT = 2
LARGE = {
    "lattice of 300 x 300": lambda: cases.glass(300),
    "dense QUBO of 3,000": lambda: cases.dense_qubo(3000),
    "Potts, 256 labels on 128 x 128": lambda: cases.image(128, 256),
    "knapsack of 5,000 with 30 rows": lambda: cases.knapsack(5000, 30),
    "clauses on 5,000 variables": lambda: cases.max_sat(5000),
    "tour of 20,000": lambda: cases.cities(20_000),
}

if __name__ == "__main__":
    start()
    warnings.simplefilter("ignore", ja.solving.CompilationWarning)
    for name, make in LARGE.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            model = make()
            for _ in range(4):  # until nothing is left to compile
                seconds, found = once(lambda model=model: ja.solve(0, model, time_limit=LIMIT))
                if not found.compile_seconds:
                    break
            made = f"{seconds:.2f} s, {found.replicas} replicas, {found.sweeps} sweeps, energy {found.best_energy:.7g}"
            verdict(f"{name} within 20% and 0.2 s of {LIMIT} s ({made})", seconds <= 1.2 * LIMIT + 0.2)
    finish()
