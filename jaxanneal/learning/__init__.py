"""Learning. Inside a machine, binary units are -1 or +1, in the order inputs, outputs, hidden, and T is 1."""

from jaxanneal.learning.base import Machine
from jaxanneal.learning.objectives import Objective
from jaxanneal.learning.rule import TrainState, init, step
from jaxanneal.learning.statistics import Statistics

__all__ = ["Machine", "Objective", "Statistics", "TrainState", "init", "step"]
