"""What can be trained: Boltzmann machines, and Ising and Potts models, whose units are all visible.

`base` has the protocol that training uses. `general`, `restricted` and `visible` each implement it.
"""

from jaxanneal.learning.machines import visible  # noqa: F401  (it registers the wrappers of models)
