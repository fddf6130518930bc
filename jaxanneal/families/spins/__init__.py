"""Models of spins: Ising, QUBO, max-cut and Hopfield.

Start with `ising`, the model, and `kernel`. `site_kernel` is the part of that kernel which labels share, and `sweeps`
has its loops. `encodings` builds models from couplings, QUBOs and cuts.
"""

from jaxanneal.families.spins import kernel  # noqa: F401
