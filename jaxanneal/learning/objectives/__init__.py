"""The losses that training lowers, each with an explicit gradient.

`base` is the protocol, and `likelihood` is the default objective.
"""

from jaxanneal._runtime.aliases import moved_names

__getattr__ = moved_names(__name__)
