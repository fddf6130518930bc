"""A complete graph of 2,000 sites with couplings -1 and +1, beside dwave-samplers and simulated-bifurcation."""

import itertools

import annealers
import numpy as np
import peers
import scipy.stats
from common import finish, once, start, verdict

import jaxanneal as ja

SIZE, SWEEPS = 2000, 1000


def report(name, run, sweeps, reads):
    seconds, energies = once(lambda: run(sweeps, reads, 1))
    quality = f"mean cut {-energies.mean():.0f} +- {scipy.stats.sem(energies):.0f}, best {-energies.min():.0f}"
    print(f"{name}: {reads} reads of {sweeps} sweeps in {seconds:.1f} s, {reads / seconds:.2f} a second, {quality}")
    return seconds, energies


if __name__ == "__main__":
    start()
    graph = ja.graphs.complete(SIZE)
    model = ja.maxcut(np.random.default_rng(0).choice([-1, 1], graph.num_edges), graph=graph)
    ours = annealers.anneal(model)
    ours(2, 128, 0)
    seconds, energies = report("jaxanneal", ours, SWEEPS, 128)
    peer_seconds, peer_energies = report("dwave-samplers", peers.dwave(peers.plain(model)), SWEEPS, 8)
    ratio = peer_seconds / 8 / (seconds / 128)
    verdict(f"30 times the reads per second of dwave-samplers ({ratio:.0f})", ratio >= 30)
    verdict("a mean cut no worse", energies.mean() <= peer_energies.mean())

    # Our one run against its best of four settings, each lengthened until it has had at least as much time.
    bests = []
    for mode, agents in itertools.product(["ballistic", "discrete"], [32, 128]):
        run, steps = peers.bifurcation(peers.plain(model), mode), 200
        while (trial := report(f"simulated-bifurcation, {mode}", run, steps, agents))[0] < seconds:
            steps = int(1.2 * steps * seconds / trial[0])
        bests.append(trial[1].min())
    verdict("a better cut than simulated-bifurcation in equal time", energies.min() < min(bests))
    finish()
