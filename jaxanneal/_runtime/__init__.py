"""What every layer needs from Python and JAX: checked arguments, pytrees, devices, compilation and its cache.

Nothing here knows about energies. Start with `arrays` and `pytrees`. `unstable` holds every use of a JAX or XLA
interface that may change.
"""
