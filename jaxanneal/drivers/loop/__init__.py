"""The one loop under every driver.

A run is made of chunks, a chunk of stages, and a stage of sweeps. A chunk is one call of a compiled program. Between
stages, a driver records samples or lets its replicas meet.

Start with `driver`, the protocol. `programs` has the three programs of a run, and `running` calls them.
"""

from jaxanneal.drivers.loop.driver import Carry, Chunk, Driver, Stages, Start, first_states, step
from jaxanneal.drivers.loop.running import Paced, Stop, paced_like, run

__all__ = ["Carry", "Chunk", "Driver", "Paced", "Stages", "Start", "Stop", "first_states", "paced_like", "run", "step"]
