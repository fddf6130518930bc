"""Other libraries on a model of spins. Each gives `run(sweeps, reads, seed)`, which returns one energy for each read.

They take the model as `plain` arrays, so that a process which runs one of them need not import JAX.
"""

from typing import NamedTuple

import numpy as np


class Spins(NamedTuple):
    """E = offset - the sum over edges of couplings s_i s_j - biases . s, with a colour for each site."""

    edges: np.ndarray
    couplings: np.ndarray
    biases: np.ndarray
    offset: float
    colours: np.ndarray | None


def plain(model):
    from jaxanneal.core.ordering import ordering
    from jaxanneal.families.spins.ising import in_spins

    spins = in_spins(model)
    if spins.graph is None:
        edges = np.argwhere(np.triu(spins.couplings))
        return Spins(edges, spins.couplings[tuple(edges.T)], spins.biases, float(spins.offset), None)
    sites, colours, _ = ordering(spins.graph)
    return Spins(spins.graph.edges, spins.couplings, spins.biases, float(spins.offset), colours[np.argsort(sites)])


def as_bqm(spins):
    import dimod

    return dimod.BQM.from_numpy_vectors(-spins.biases, (*spins.edges.T, -spins.couplings), spins.offset, "SPIN")


def dwave(spins, temperatures=None):
    """On its own range of temperatures, which is found once as ours is, or between the two that are given."""
    from dwave.samplers import SimulatedAnnealingSampler

    bqm = as_bqm(spins)
    sampler = SimulatedAnnealingSampler()
    if temperatures is None:
        ends = sampler.sample(bqm, num_sweeps=1).info["beta_range"]
        return lambda sweeps, reads, seed: sampler.sample(bqm, ends, reads, sweeps, seed=seed).record.energy
    hot, cold = map(float, temperatures)

    def run(sweeps, reads, seed):
        betas = np.r_[np.geomspace(1 / hot, 1 / cold, sweeps), np.full(5, 1e3 / cold)]  # it too ends with descent
        options = {"beta_schedule_type": "custom", "beta_schedule": betas, "num_reads": reads, "seed": seed}
        return sampler.sample(bqm, **options).record.energy

    return run


def openjij(spins):
    """It gets no seed, since it would then give every read the same one."""
    from openjij import SASampler

    bqm = as_bqm(spins)
    sample = SASampler().sample
    return lambda sweeps, reads, _: sample(bqm, num_reads=reads, num_sweeps=sweeps, sparse=True).record.energy


def bifurcation(spins, mode="discrete", device="cpu"):
    """The simulated-bifurcation package. A step stands for a sweep."""
    import simulated_bifurcation
    import torch

    matrix = np.zeros((len(spins.biases),) * 2)
    matrix[tuple(spins.edges.T)] = spins.couplings
    matrix = matrix + matrix.T
    terms = [-matrix / 2, *([-spins.biases] if spins.biases.any() else [])]
    options = {"domain": "spin", "mode": mode, "device": device, "dtype": torch.float32}
    options |= {"best_only": False, "early_stopping": False, "verbose": False}

    def run(sweeps, reads, seed):
        torch.manual_seed(seed)
        states = simulated_bifurcation.minimize(*terms, agents=reads, max_steps=sweeps, **options)[0].cpu().numpy()
        return spins.offset - np.sum(states * (states @ matrix / 2 + spins.biases), 1)

    return run


def thrml_gibbs(spins, temperature, chains, sweeps):
    """THRML has no annealer, so this is its block Gibbs sampler at one temperature, as a call with no arguments."""
    import jax
    import jax.numpy as jnp
    import thrml
    from thrml.models import IsingEBM, IsingSamplingProgram, hinton_init

    nodes = [thrml.SpinNode() for _ in spins.biases]
    edges = [(nodes[i], nodes[j]) for i, j in spins.edges.tolist()]
    ebm = IsingEBM(nodes, edges, jnp.array(spins.biases), jnp.array(spins.couplings), jnp.array(1 / temperature))
    classes = [np.flatnonzero(spins.colours == colour) for colour in np.unique(spins.colours)]
    blocks = [thrml.Block([nodes[i] for i in sites]) for sites in classes]
    program = IsingSamplingProgram(ebm, blocks, [])
    schedule = thrml.SamplingSchedule(sweeps, 1, 1)
    initial = hinton_init(jax.random.key(0), ebm, blocks, (chains,))
    run = jax.jit(jax.vmap(lambda key, state: thrml.sample_states(key, program, schedule, state, [], blocks)))
    keys = jax.random.split(jax.random.key(1), chains)
    return lambda: jax.block_until_ready(run(keys, initial))
