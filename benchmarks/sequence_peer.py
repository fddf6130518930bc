"""adabmDCA on RF00379 with its default settings, on the CPU: its time and its own r after so many steps.

The argument is the most steps. It stops at r = 0.95. It needs PyTorch and adabmDCA, and not jaxanneal.
"""

import gzip
import os
import sys
import tempfile
import time
from pathlib import Path

from adabmDCA.api.training import train_model

with tempfile.TemporaryDirectory() as folder:
    plain = Path(folder, "RF00379.fasta")
    plain.write_bytes(gzip.decompress(Path(os.environ["JAXANNEAL_DATA"], "alignments/RF00379.fasta.gz").read_bytes()))
    began = time.perf_counter()
    result = train_model(plain, alphabet="rna", device="cpu", max_epochs=int(sys.argv[1]))
    print(
        f"{time.perf_counter() - began:.0f} s;", {name: values[-1] for name, values in result.history.items() if values}
    )
