"""Models whose sites take one of several labels: Potts models, colourings and partitions.

Start with `potts`, the model, and `kernel`. `layout` has its sweeps, on the index tables of spins, and `building` binds
a model to them.
"""

from jaxanneal.families.labels import colouring_kernel, kernel, partition_kernel  # noqa: F401
