"""Other libraries' models and results: `arviz`, `dimod`, `networkx` and `sklearn`, each imported when first used."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["arviz", "dimod", "networkx", "sklearn"])
