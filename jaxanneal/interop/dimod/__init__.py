"""dimod models, and a dimod sampler. They need the extra `dimod`."""

from jaxanneal._runtime.messages import needs

with needs("dimod"):
    from jaxanneal.interop.dimod.constraints import from_cqm, from_poly
    from jaxanneal.interop.dimod.models import from_bqm, from_dqm, to_bqm
    from jaxanneal.interop.dimod.problems import as_problem  # noqa: F401
    from jaxanneal.interop.dimod.sampler import AnnealingSampler

Neal = SimulatedAnnealingSampler = AnnealingSampler
__all__ = [
    "AnnealingSampler",
    "Neal",
    "SimulatedAnnealingSampler",
    "from_bqm",
    "from_cqm",
    "from_dqm",
    "from_poly",
    "to_bqm",
]
