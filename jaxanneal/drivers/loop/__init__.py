"""The one loop under every driver.

A run is made of chunks, a chunk of stages, and a stage of sweeps. A chunk is one call of a compiled program. Between
stages, a driver records samples or lets its replicas meet.

Start with `driver`, the protocol, and `running`. `programs` has what is compiled. `on_host` takes the start and the end
of a run in NumPy where it can, so that the first call compiles only the chunk.
"""

from jaxanneal.drivers.loop.driver import Carry, Chains, Chunk, Driver, Paced, Start, Stop, chunk_length
from jaxanneal.drivers.loop.running import run

__all__ = ["Carry", "Chains", "Chunk", "Driver", "Paced", "Start", "Stop", "chunk_length", "run"]
