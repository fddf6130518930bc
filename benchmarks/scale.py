"""A million-site spin glass with 64 replicas: memory, set-up, and cost per update beside smaller ones."""

import resource

import numpy as np
from common import finish, once, start, timed, verdict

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


def random_scan(side):
    """Its cost as a multiple of a systematic scan's, when sampling."""
    model, options = (
        ja.ising(1.0, graph=ja.graphs.lattice((side, side))),
        {"samples": 1, "burn_in": 50, "replicas": REPLICAS},
    )
    random, systematic = (
        timed(lambda scan=scan: ja.sample(0, ja.gibbs(model, scan=scan), 2.0, **options))[0]
        for scan in ("random", "systematic")
    )
    return random / systematic


if __name__ == "__main__":
    start()
    (first, large), (_, small), (_, smallest) = map(measure, (1000, 316, 100))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    verdict(f"under 2 GB ({peak:.2f})", peak < 2)
    verdict("under 10 s of set-up", first < 10)
    verdict("cost per update within twice that at a tenth of the size", large <= 2 * small)
    # XLA stops making one kernel of a faulty loop only above some tens of thousands of sites.
    verdict("and within twice that at a hundredth", large <= 2 * smallest)
    large, small = map(random_scan, (316, 50))
    verdict(
        f"a random scan costs under 3 systematic ones at 100,000 sites ({large:.1f}; {small:.1f} at 2,500)", large < 3
    )
    finish()
