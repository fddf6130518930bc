"""Learning: Boltzmann machines, and the Ising or Potts model behind some data.

Start with `machines.boltzmann`, which has the learning rule, and `training.step`, which applies it.
Both phases of the rule are `conditionals`, and `equilibrium` has the methods that sample any of them.
Inside a machine, binary units are -1 or +1, in the order inputs, outputs, hidden. Its temperature is 1.
"""

from jaxanneal.learning.machines.boltzmann import Machine
from jaxanneal.learning.objectives.base import Objective
from jaxanneal.learning.statistics import Statistics
from jaxanneal.learning.training.results import History
from jaxanneal.learning.training.step import TrainState, init, step
from jaxanneal.learning.training.whitening import whitened

__all__ = ["History", "Machine", "Objective", "Statistics", "TrainState", "init", "step", "whitened"]
