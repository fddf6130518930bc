"""The `jaxanneal` command. Start with `solve`, which goes from a file to a report."""

import os
import sys
from collections.abc import Sequence

from jaxanneal.cli.signals import INTERRUPTED, NO_SOLUTION, endings_as_ctrl_c, exiting_at_once

INFEASIBLE = 3


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    with exiting_at_once():
        import jax

        from jaxanneal.cli.arguments import parse
        from jaxanneal.cli.solve import solve

    options = parse(argv)
    try:
        with endings_as_ctrl_c():
            report = solve(options)
        return INTERRUPTED if report["stopped"] == "interrupt" else 0 if report["feasible"] else INFEASIBLE
    except KeyboardInterrupt:
        sys.stderr.write(NO_SOLUTION)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on exit
        return 1
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        cause = f"the run failed ({str(error).partition(chr(10))[0]}); try fewer --replicas or --sweeps"
    except (ValueError, ModuleNotFoundError) as error:
        cause = str(error)
    print(f"jaxanneal: {cause}", file=sys.stderr)
    return 1
