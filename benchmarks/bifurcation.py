"""`bifurcate` beside the simulated-bifurcation package in equal time, and beside annealing."""

import itertools

import numpy as np
import peers
from common import best_known, data, finish, once, start, verdict

import jaxanneal as ja

REPLICAS = 128


def ours(run):
    run(0)
    seconds, result = once(lambda: run(1))
    return seconds, -np.asarray(result.energies)


def package(model, seconds):
    """The best of four settings, each lengthened until it has had at least as much time."""
    trials = []
    for mode, agents in itertools.product(["ballistic", "discrete"], [32, 128]):
        run, steps = peers.bifurcation(peers.plain(model), mode), 50
        while (trial := once(lambda: run(steps, agents, 1)))[0] < seconds:  # noqa: B023
            steps = int(1.2 * steps * seconds / trial[0])
        trials.append((trial[0], -trial[1]))
    return max(trials, key=lambda trial: trial[1].max())


def compare(name, model, peer=True, steps=1000):
    options = {"steps": steps, "replicas": REPLICAS}
    found = {
        "discrete": ours(lambda seed: ja.bifurcate(seed, model, **options)),
        "ballistic": ours(lambda seed: ja.bifurcate(seed, model, discrete=False, **options)),
        "anneal": ours(lambda seed: ja.anneal(seed, model, sweeps=steps, replicas=REPLICAS)),
    }
    if peer:
        found["package"] = package(model, found["discrete"][0])
    for label, (seconds, cuts) in found.items():
        print(f"{name}, {label}: best {cuts.max():.0f}, mean {cuts.mean():.0f} in {seconds:.2f} s", flush=True)
    if peer:
        verdict(f"a better cut of {name} than the package", found["discrete"][1].max() > found["package"][1].max())
    return found["discrete"][1].max()


if __name__ == "__main__":
    start()
    verdict("the best known cut of G1", compare("G1", ja.io.read(data("gset/G1"))) == best_known("gset/G1"))
    compare("G22", ja.io.read(data("gset/G22")))
    graph, random = ja.graphs.complete(2000), np.random.default_rng(0)
    compare("K2000", ja.maxcut(random.choice([-1, 1], graph.num_edges), graph=graph))
    gaussian = ja.maxcut(random.normal(size=graph.num_edges), graph=graph)
    for steps in 100, 1000:
        compare(f"Gaussian K2000, {steps} steps", gaussian, peer=False, steps=steps)
    finish()
