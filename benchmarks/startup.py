"""A repeated `jaxanneal solve` of a small file, beside starting Python and running one JAX operation."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from common import finish, once, verdict

COMMANDS = [
    ["-c", "import jax.numpy as jnp; print(jnp.ones(3) + 1)"],
    ["-m", "jaxanneal", "solve", Path(__file__).parents[1] / "examples/planted.gset"],
]


def seconds(arguments):
    return once(lambda: subprocess.check_output([sys.executable, *arguments]))[0]


if __name__ == "__main__":
    cold = seconds([*COMMANDS[1], "--no-cache"])
    trivial, solving = np.median([list(map(seconds, COMMANDS)) for _ in range(8)][1:], 0)
    print(f"one operation {trivial:.2f} s, a repeated solve {solving:.2f} s, without the cache {cold:.2f} s")
    verdict(f"under 1.5 times as long ({solving / trivial:.2f})", solving < 1.5 * trivial)
    finish()
