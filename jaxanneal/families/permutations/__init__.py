"""Models whose states are permutations: tours and quadratic assignments.

Start with `tsp` and `tour_kernel`. `tour_moves` chooses a move, and `tour_loop` makes it on a CPU. `batched_tours` does
so on an accelerator. `swaps` is the sweep of `assignment_kernel`.
"""

from jaxanneal.families.permutations import assignment_kernel, tour_kernel  # noqa: F401
