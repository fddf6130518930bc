"""The eight UAI networks: exact answers, estimates and likeliest states. Then trees, strips and an image.

Arguments pick among exact, peers, estimates, solve, narrow and image. `exact` is timed in a fresh process for each
network. `peers` needs dwave-samplers.
"""

import json
import resource
import subprocess
import sys
import time
import warnings

import jax
import numpy as np
from common import data, finish, once, start, timed, verdict

import jaxanneal as ja

NAMES = "CSP_12 DBN_11 Grids_11 Grids_15 ObjectDetection_74 Pedigree_11 Promedus_24 Segmentation_11".split()  # noqa: SIM905


def load(name):
    return ja.io.read(data(f"uai/{name}.uai"), evidence=data(f"uai/{name}.uai.evid"))


def published(name, model):
    """ln Z and the marginals."""
    words = iter(data(f"uai/{name}.uai.MAR").read_text().split()[2:])
    marginals = np.zeros(model.scopes.exists.shape)
    for row in marginals:
        count = int(next(words))
        row[:count] = [float(next(words)) for _ in range(count)]
    return float(data(f"uai/{name}.uai.PR").read_text().split()[1]) * np.log(10), marginals


def one_process(name):
    began = time.perf_counter()
    model = load(name)
    found = float(ja.exact.log_z(model))
    summed = time.perf_counter() - began
    means = np.asarray(ja.exact.moments(model).means)
    log_z, marginals = published(name, model)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps([abs(found - log_z), abs(means - marginals).max(), summed, time.perf_counter() - began, memory]))


def exact():
    print(
        "| Network | Error in ln Z | in a marginal | Reading and ln Z, s | With marginals, s | Whole process, s | GB |"
    )
    for name in NAMES:
        seconds, output = once(lambda name=name: subprocess.check_output([sys.executable, __file__, "one", name]))
        log_z, marginal, summed, both, memory = json.loads(output)
        print(f"| {name} | {log_z:.1g} | {marginal:.1g} | {summed:.2f} | {both:.2f} | {seconds:.1f} | {memory:.1f} |")
        verdict(f"{name} is right, in 30 s and 4 GB", log_z < 2e-3 and marginal < 1e-4 and seconds < 30 and memory < 4)


def as_bqm(model):
    """The network for dwave-samplers, or None if it has more than binary pairs."""
    import dimod

    if model.levels.max() > 2 or max(table.ndim for table in model.tables) > 3:
        return None
    bqm = dimod.BQM("BINARY")
    bqm.add_linear_from(enumerate(-np.diff(model.biases())[:, 0]))
    for group, tables in model.groups:
        for (i, j), ((a, b), (c, d)) in zip(group.tolist(), tables, strict=True) if group.shape[1] == 2 else ():
            bqm.add_linear_from([(i, a - c), (j, a - b)])
            bqm.add_quadratic(i, j, b + c - a - d)
    return bqm


def peers():
    """dwave-samplers finds its own order, and gives ln Z with the marginals."""
    from dwave.samplers import TreeDecompositionSampler

    for name in NAMES:
        model = load(name)
        if (bqm := as_bqm(model)) is None:
            continue
        try:
            theirs = once(lambda bqm=bqm: TreeDecompositionSampler().sample(bqm, num_reads=1, beta=1.0))[0]
        except ValueError:
            theirs = np.inf  # its order is too wide
        ours = once(lambda model=model: ja.exact.moments(model).means)[0]
        verdict(f"{name} sooner than dwave-samplers ({ours:.2f} s against {theirs:.2f})", ours < theirs)


def estimates():
    for name in NAMES:
        model = load(name)
        log_z, marginals = published(name, model)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            weighed = ja.ais(0, model, replicas=128)
        errors = abs(weighed.log_z - log_z) / weighed.stderr
        verdict(f"{name}: ais is {'flagged' if caught else f'{errors:.1f} errors off'}", bool(caught) or errors < 4)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                drawn = ja.sample(0, model, 1.0, samples=500, thin=4).values
                found = ja.estimate(np.eye(marginals.shape[1], dtype=bool)[drawn])
        except ValueError:
            verdict(f"{name}: sampling is refused, since some chains found no feasible state", True)
            continue
        if caught or not found.mixed.all():
            verdict(f"{name}: the marginals are flagged, {1 - found.mixed.mean():.0%} of them by r_hat", True)
            continue
        seen = found.stderr > 0  # a label that was never drawn has no error bar
        worst = (abs(found.mean - marginals)[seen] / found.stderr[seen]).max()
        unseen = abs(found.mean - marginals)[~seen].max(initial=0)
        verdict(
            f"{name}: marginals up to {worst:.1f} errors off; a label never drawn has up to {unseen:.1g}", worst < 4
        )


def solve():
    for name in NAMES:
        model = load(name)
        proven = ja.solve(0, model)
        verdict(
            f"{name}: {proven.objective:.4f} by {proven.method} in {proven.seconds:.1f} s", proven.stopped == "optimum"
        )
        if not any(np.isinf(table).any() for table in model.tables):
            found = ja.solve(0, model, method="anneal", time_limit=20, target=proven.objective + 1e-6, cache=False)
            verdict(f"{name}: annealing gets there ({found.seconds:.1f} s)", found.stopped == "target")


def narrow():
    random = np.random.default_rng(0)
    size = 100_000
    couplings = random.normal(size=size - 1)
    for name, parents in ("tree", random.integers(np.arange(1, size))), ("path", np.arange(size - 1)):
        tree = ja.ising(couplings, graph=np.c_[parents, np.arange(1, size)])
        seconds, log_z = once(lambda tree=tree: ja.exact.log_z(tree))
        truth = np.log(2) + np.log(2 * np.cosh(couplings)).sum()
        verdict(f"a {name} of 100,000 is exact ({seconds:.1f} s)", abs(log_z / truth - 1) < 1e-6)
    graph = ja.graphs.lattice((12, 50), periodic=False)
    strip = ja.ising(random.normal(size=graph.num_edges), 0.1, graph=graph)
    seconds, means = once(lambda: ja.exact.moments(strip).means)
    traced, slopes = once(lambda: jax.jit(jax.grad(ja.exact.log_z))(strip).biases)
    verdict(
        f"a 12 x 50 strip: means in {seconds:.1f} s, and by jit of grad in {traced:.0f}",
        np.allclose(means, slopes, 0, 1e-4),
    )


def image():
    graph = ja.graphs.lattice((256, 256), periodic=False)
    model = ja.potts(1.0, np.random.default_rng(0).normal(size=(256**2, 4)), graph=graph, levels=4)

    def each(run):
        short, long = (timed(lambda count=count: run(count))[0] for count in (8, 72))
        return 1000 * (long - short) / 64

    iteration = each(lambda count: ja.belief_propagation(model, 1.0, tolerance=-1, max_iterations=count))
    sweep = each(lambda count: ja.mean_field(model, 1.0, tolerance=-1, max_sweeps=count))
    verdict(f"an iteration costs at most 6 sweeps ({iteration:.1f} ms against {sweep:.1f})", iteration <= 6 * sweep)


if __name__ == "__main__":
    if sys.argv[1:2] == ["one"]:
        sys.exit(one_process(sys.argv[2]))
    start()
    for run in exact, peers, estimates, solve, narrow, image:
        if run.__name__ in (sys.argv[1:] or [run.__name__]):
            run()
    finish()
