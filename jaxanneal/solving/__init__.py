"""`solve`: spending a budget on the drivers. It knows the protocols of models and kernels, and no terminal."""
