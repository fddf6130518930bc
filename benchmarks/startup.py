"""The whole command in a fresh process: beside one JAX operation, and beside dwave-samplers to a best known cut."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import best_known, data, finish, once, verdict

TRIVIAL = ["-c", "import jax.numpy as jnp; print(jnp.ones(3) + 1)"]
SOLVE = ["-m", "jaxanneal", "solve"]
EXAMPLE = [*SOLVE, Path(__file__).parents[1] / "examples/planted.gset"]
PATIENCE = 20  # seconds for each try at a best known cut
SEEDS = 3

# Reads of 1,000 sweeps, or of 10,000 after ten such, until one has the cut.
THEIRS = """
import itertools, json, sys, time
import dimod, numpy as np
from dwave.samplers import SimulatedAnnealingSampler
path, target, seed, patience = sys.argv[1], *map(float, sys.argv[2:])
i, j, w = np.loadtxt(path, skiprows=1, dtype=int).T
bqm = dimod.BQM.from_numpy_vectors(np.zeros(max(i.max(), j.max())), (i - 1, j - 1, w), 0, "SPIN")
began = time.perf_counter()
for read in itertools.count():
    sweeps = 1000 if read < 10 else 10_000
    found = SimulatedAnnealingSampler().sample(bqm, num_sweeps=sweeps, seed=int(1e6 * seed + read))
    if (cut := (w.sum() - found.first.energy) / 2) >= target or time.perf_counter() - began > patience:
        break
print(json.dumps({"objective": cut}))
"""


def run(arguments):
    return once(lambda: subprocess.check_output([sys.executable, *map(str, arguments)]))


def example():
    rounds = [[run(command)[0] for command in (TRIVIAL, [*EXAMPLE, "--no-cache"], EXAMPLE)] for _ in range(6)]
    trivial, cold, cached = np.median(rounds[1:], 0)
    print(f"one operation {trivial:.2f} s; the example {cold:.2f} s, and {cached:.2f} s with the cache")
    verdict(f"under 2.5 times as long without the cache ({cold / trivial:.2f})", cold < 2.5 * trivial)
    verdict(f"under 1.5 times as long with it ({cached / trivial:.2f})", cached < 1.5 * trivial)


def to_the_best_cut(name):
    best = best_known(name)
    for label in "no cache", "cache", "dwave-samplers":
        times = []
        for seed in range(SEEDS):
            command = [*SOLVE, data(name), "--json", "--target", best, "--time-limit", PATIENCE, "--seed", seed]
            if label == "dwave-samplers":
                command = ["-c", THEIRS, data(name), best, seed, PATIENCE]
            elif label == "no cache":
                command.append("--no-cache")
            elif not seed:
                run(command)
            seconds, output = run(command)
            times.append(f"{seconds:.1f}" if json.loads(output)["objective"] >= best else f"over {seconds:.0f}")
        print(f"{name}, {label}: {', '.join(times)} s", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        example()
        for name in "gset/G1", "gset/G22":
            to_the_best_cut(name)
    finish()
