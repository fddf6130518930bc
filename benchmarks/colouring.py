"""The fewest colours in 60 s, by a cold command with no tuning, beside gcol's two best methods in equal time."""

import sys

from common import best_known, data, finish, solve, start, verdict
from graph_peers import gcol_colours

import jaxanneal as ja

SECONDS = 60
TARGETS = dict.fromkeys(["DSJC125.5.col", "le450_15c.col", "queen8_8.col", "myciel5.col", "school1.col"])
TARGETS |= {"DSJC250.5.col": 29, "DSJC500.1.col": 13, "DSJC500.5.col.gz": 51}


if __name__ == "__main__":
    names = [name for name in TARGETS if any(part in name for part in sys.argv[1:] or [""])]
    theirs = {name: gcol_colours(ja.io.read(data(f"colouring/{name}")).graph.edges.tolist(), SECONDS) for name in names}
    start()  # after the forks
    for name in names:
        found = solve(f"colouring/{name}", "--time-limit", SECONDS)[1]
        print(f"  gcol: {theirs[name]}")
        target = TARGETS[name] or best_known(f"colouring/{name}")
        verdict(f"at most {target:.0f} colours for {name}", found["feasible"] and found["objective"] <= target)
    finish()
