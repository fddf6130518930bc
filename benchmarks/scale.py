"""A million-site spin glass with 64 replicas: memory, set-up, and cost per update beside smaller ones."""

import resource

import numpy as np
from common import finish, once, start, verdict

import jaxanneal as ja

REPLICAS, SWEEPS = 64, 200


def measure(side):
    """Set-up is everything up to the first result: the graph, its tables, compilation and a run of one sweep."""

    def set_up():
        graph = ja.graphs.lattice((side, side))
        model = ja.ising(np.random.default_rng(0).choice([-1, 1], graph.num_edges), graph=graph)
        ja.anneal(0, model, sweeps=1, replicas=REPLICAS).energies.block_until_ready()
        return model

    first, model = once(set_up)
    seconds, _ = once(lambda: ja.anneal(1, model, sweeps=SWEEPS, replicas=REPLICAS).energies)
    cost = seconds / (side**2 * REPLICAS * SWEEPS) * 1e9
    print(f"{side**2} sites: set-up {first:.1f} s, {cost:.2f} ns/update over {SWEEPS} sweeps", flush=True)
    return first, cost


if __name__ == "__main__":
    start()
    (first, large), (_, small), (_, smallest) = map(measure, (1000, 316, 100))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    verdict(f"under 2 GB ({peak:.2f})", peak < 2)
    verdict("under 10 s of set-up", first < 10)
    verdict("cost per update within twice that at a tenth of the size", large <= 2 * small)
    # XLA stops making one kernel of a faulty loop only above some tens of thousands of sites.
    verdict("and within twice that at a hundredth", large <= 2 * smallest)
    finish()
