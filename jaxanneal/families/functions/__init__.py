"""Energies that are functions of the whole state, so that a move has no local price.

`chain` maps one chain's move over the replicas, and `hastings` and `conditional` build on it. They take any state.
`energy_model` is such an energy on labels, for `langevin` and `sites`. `dense_memory` has its own kernel.
"""

from jaxanneal.families.functions import langevin, memory_kernel, sites  # noqa: F401
