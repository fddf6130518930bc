"""The floor of a call, and a loop over 500 small BQMs beside dwave-samplers, also in fresh processes."""

import json
import subprocess
import sys
import tempfile
import time

import dimod
import numpy as np

SWEEPS, READS = 200, 16


def problems(count=500):
    random = np.random.default_rng(0)
    for size in random.integers(10, 121, count):
        i, j = np.nonzero(np.triu(random.random((size, size)) < random.uniform(0.1, 0.6), 1))
        quadratic = i, j, random.normal(size=len(i))
        yield dimod.BQM.from_numpy_vectors(random.normal(size=size), quadratic, 0, random.choice(["SPIN", "BINARY"]))


def loop(name, folder):
    """What a user's script does, imports included. It prints each call's seconds and mean energy."""
    if name == "ours":
        import jaxanneal as ja
        from jaxanneal.interop.dimod import SimulatedAnnealingSampler

        ja.configure_cache(folder)
    else:
        from dwave.samplers import SimulatedAnnealingSampler
    sampler, rows = SimulatedAnnealingSampler(), []
    for seed, bqm in enumerate(problems()):
        began = time.perf_counter()
        energies = sampler.sample(bqm, num_reads=READS, num_sweeps=SWEEPS, seed=seed).record.energy
        rows.append((time.perf_counter() - began, energies.mean(), energies.min()))
    print(json.dumps(rows))


def main():
    from common import finish, once, start, timed, verdict

    import jaxanneal as ja
    from jaxanneal.interop.dimod import from_bqm

    start()
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for label, name in ("cold cache", "ours"), ("warm cache", "ours"), ("dwave-samplers", "theirs"):
            total, output = once(lambda name=name: subprocess.check_output([sys.executable, __file__, name, folder]))
            seconds, means, lowest = np.transpose(json.loads(output))
            found[label] = total, np.median(seconds), means.mean()
            print(f"{label}: {total:.1f} s in all, and {1e3 * np.median(seconds):.2f} ms for the median call", end="; ")
            print(f"mean energy {means.mean():.3f}, best {lowest.mean():.3f}")
    ours, theirs = found["warm cache"], found["dwave-samplers"]
    verdict(f"a median call 1.5 times faster ({theirs[1] / ours[1]:.2f})", theirs[1] >= 1.5 * ours[1])
    verdict("no worse a mean energy", ours[2] <= theirs[2])
    verdict("no slower in total", ours[0] <= theirs[0])
    models = [from_bqm(bqm)[0] for bqm in problems()]
    seconds, answers = timed(lambda: ja.anneal_many(0, models, sweeps=SWEEPS), 1)
    print(f"anneal_many, 64 replicas: {seconds:.1f} s, best {answers.best_energies.mean():.3f}")
    tiny = ja.ising(np.random.default_rng(0).normal(size=45), graph=ja.graphs.complete(10))
    seconds = timed(lambda: ja.anneal(0, tiny, sweeps=10), 301)[0]
    verdict(f"10 sites and 10 sweeps in 1 ms ({1e3 * seconds:.2f})", seconds <= 1e-3)
    finish()


if __name__ == "__main__":
    loop(*sys.argv[1:]) if sys.argv[1:] else main()
