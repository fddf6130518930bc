"""One folder for each kind of model, with its tables, sweeps, kernels and mean-field equations.

Start with `spins`, on whose tables `labels` builds. Importing a family registers its kernels.
"""
