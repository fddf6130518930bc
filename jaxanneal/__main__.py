"""`python -m jaxanneal`."""

import sys

from jaxanneal.cli import main

if __name__ == "__main__":
    sys.exit(main())
