"""What `jaxanneal solve --time-limit 60` finds, with import and compilation, and without being told a target."""

import sys

from common import finish, solve, start, verdict

ALLOWED = {"G14": 0, "G22": 0, "G32": 0, **dict.fromkeys(["G55", "G67", "G70", "G77", "G81"], 0.0003)}

if __name__ == "__main__":
    start()
    for name in sys.argv[1:] or ALLOWED:
        gap = solve(f"gset/{name}", "--time-limit", 60)[2]
        verdict(f"{name} within {ALLOWED.get(name, 0):.2%} ({gap:.3%})", gap <= ALLOWED.get(name, 0))
    finish()
