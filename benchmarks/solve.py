"""The whole `jaxanneal solve` process on default flags: its time beside dwave-samplers, and its answers."""

from common import data, finish, once, solve, start, verdict
from dwave.samplers import SimulatedAnnealingSampler

import jaxanneal as ja
from jaxanneal.interop.dimod import to_bqm

EXACT = [("gset/G1", 1), ("gset/G43", 1), ("qubo/bqp1000.gz", 1), ("spinglass/g05_100.0", 1)]
EXACT += [("spinglass/t3g5_5555", 1), *(("qubo/bqp250.txt", problem) for problem in range(1, 11))]


if __name__ == "__main__":
    start()
    seconds, report, gap = solve("gset/G22")
    bqm, reads = to_bqm(ja.io.read(data("gset/G22"))), report["replicas"]
    peer, _ = once(lambda: SimulatedAnnealingSampler().sample(bqm, num_reads=reads, num_sweeps=report["sweeps"]))
    print(f"dwave-samplers, {reads} reads, sampling alone: {peer:.1f} s")
    verdict("the process takes under half the time of dwave-samplers", seconds < peer / 2)
    verdict("within 0.5% on G22 and G55", max(gap, solve("gset/G55")[2]) <= 0.005)
    verdict("the best known value of the others", max(solve(name, problem=k)[2] for name, k in EXACT) <= 0)
    finish()
