"""Derivatives of a run's results.

`covariance` gives those of ln Z and of thermal averages.
`_runtime.tracing.refusal` makes any other derivative an error.
"""

from jaxanneal._runtime.aliases import moved_names

__getattr__ = moved_names(__name__)
