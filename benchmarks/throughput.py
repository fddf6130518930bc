"""Reads per second and mean cut at 1,000 sweeps, beside dwave-samplers, OpenJij and THRML.

python benchmarks/throughput.py [G1 G22 ...]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import openjij
import scipy.stats
import thrml
from common import as_bqm, data, finish, once, start, timed, verdict
from dwave.samplers import SimulatedAnnealingSampler
from thrml.models import IsingEBM, IsingSamplingProgram, hinton_init

import jaxanneal as ja
from jaxanneal.sweeps.ordering import ordering

SWEEPS, REPLICAS, PEER_READS = 1000, 256, 32


def thrml_seconds_per_read(model, temperature, chains=64, sweeps=100):
    """THRML has no annealer, so this is its block Gibbs sampler at one temperature, scaled to SWEEPS."""
    nodes = [thrml.SpinNode() for _ in range(model.num_sites)]
    edges = [(nodes[i], nodes[j]) for i, j in model.graph.edges.tolist()]
    ebm = IsingEBM(nodes, edges, jnp.array(model.biases), jnp.array(model.couplings), jnp.array(1 / temperature))
    sites, colours, _ = ordering(model.graph)
    blocks = [thrml.Block([nodes[i] for i in sites[colours == colour]]) for colour in np.unique(colours)]
    program = IsingSamplingProgram(ebm, blocks, [])
    schedule = thrml.SamplingSchedule(sweeps, 1, 1)
    initial = hinton_init(jax.random.key(0), ebm, blocks, (chains,))
    run = jax.jit(jax.vmap(lambda key, state: thrml.sample_states(key, program, schedule, state, [], blocks)))
    keys = jax.random.split(jax.random.key(1), chains)
    return timed(lambda: run(keys, initial), 1)[0] / chains * SWEEPS / sweeps


def compare(name):
    model = ja.io.read(data(f"gset/{name}"))
    bqm, key, schedule = as_bqm(model), jax.random.key(0), ja.schedules.automatic(model, steps=SWEEPS)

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
        "THRML": (thrml_seconds_per_read(model, schedule[SWEEPS // 2]), None),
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
