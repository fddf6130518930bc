"""What can be trained: Boltzmann machines, and models whose sites are all visible.

`base` has the protocol that training and inference use.
`general` and `restricted` are the machines on spins.
`visible` has what the models share, and `pair_models`, `function_models` and `categorical` wrap one kind each.
"""

from jaxanneal.learning.machines import categorical, function_models, pair_models  # noqa: F401  (each registers itself)
