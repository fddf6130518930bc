"""Other libraries' models: `interop.dimod`, `interop.networkx` and `interop.sklearn`, each imported when first used."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["dimod", "networkx", "sklearn"])
