"""Reads per second and mean cut at 1,000 sweeps, beside dwave-samplers, OpenJij and THRML.

python benchmarks/throughput.py [G1 G22 ...]
"""

import sys

import jax
import numpy as np
import openjij
import peers
import scipy.stats
from common import data, finish, once, start, timed, verdict
from dwave.samplers import SimulatedAnnealingSampler

import jaxanneal as ja
from jaxanneal.interop.dimod import to_bqm

SWEEPS, REPLICAS, PEER_READS = 1000, 256, 32


def compare(name):
    model = ja.io.read(data(f"gset/{name}"))
    bqm, key, schedule = to_bqm(model), jax.random.key(0), ja.schedules.automatic(model, steps=SWEEPS)

    def ours(replicas, *schedule, **options):
        seconds, result = timed(lambda: ja.anneal(key, model, *schedule, replicas=replicas, **options))
        return seconds / replicas, -np.asarray(result.energies, float)

    def peer(sampler, reads, **options):
        seconds, result = once(lambda: sampler.sample(bqm, num_reads=reads, num_sweeps=SWEEPS, **options))
        return seconds / reads, -result.record.energy

    same = {"beta_schedule_type": "custom", "beta_schedule": 1 / schedule}
    rows = {
        "jaxanneal": ours(REPLICAS, sweeps=SWEEPS),
        "dwave-samplers": peer(SimulatedAnnealingSampler(), PEER_READS, seed=0),
        "jaxanneal, one core": ours(REPLICAS // 2, schedule, devices=jax.devices()[:1]),
        "dwave-samplers, our temperatures": peer(SimulatedAnnealingSampler(), PEER_READS, seed=0, **same),
        "OpenJij": peer(openjij.SASampler(), PEER_READS // 4, sparse=True),
        "THRML": (
            timed(peers.thrml_gibbs(peers.plain(model), schedule[SWEEPS // 2], 64, SWEEPS // 10), 1)[0] * 10 / 64,
            None,
        ),
    }
    for label, (seconds, cuts) in rows.items():
        quality = "" if cuts is None else f"mean cut {cuts.mean():.1f} +- {scipy.stats.sem(cuts):.1f}"
        cost = seconds / SWEEPS / model.num_sites * 1e9
        print(f"{name:4} {label:33} {1 / seconds:8.1f} reads/s {cost:7.2f} ns/update  {quality}", flush=True)
    return rows


if __name__ == "__main__":
    start()
    results = [compare(name) for name in sys.argv[1:] or ["G1", "G22", "G55", "G81"]]

    def speedup(ours, peer):
        ratio = scipy.stats.gmean([rows[peer][0] / rows[ours][0] for rows in results])
        print(f"{ours} against {peer}: {ratio:.1f} times")
        return ratio

    speedup("jaxanneal, one core", "dwave-samplers, our temperatures")
    speedup("jaxanneal", "OpenJij")
    speedup("jaxanneal", "THRML")
    verdict("25 times the reads per second of dwave-samplers", speedup("jaxanneal", "dwave-samplers") >= 25)
    verdict("a mean cut no worse", all(r["jaxanneal"][1].mean() >= r["dwave-samplers"][1].mean() for r in results))
    finish()
