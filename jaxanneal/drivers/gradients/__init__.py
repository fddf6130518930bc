"""Derivatives of a run's results.

`covariance` gives those of ln Z and of thermal averages.
`_runtime.tracing.refusal` makes any other derivative an error.
"""
