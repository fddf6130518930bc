"""Other libraries' models: `jaxanneal.interop.dimod` and `jaxanneal.interop.networkx`."""
