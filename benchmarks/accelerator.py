"""Updates per second on JAX's default device, for each sweep, beside THRML and simulated-bifurcation.

Install JAX for the accelerator first. The target is for a GPU, and is not checked elsewhere.
"""

import os

import jax
import peers
import torch
from common import data, finish, start, timed, verdict

import jaxanneal as ja


def compare(name, replicas, count):
    model = ja.io.read(data(f"gset/{name}"))
    temperature = float(ja.schedules.automatic(model, steps=3)[1])
    sweeps = ["coloured", "dense"] if model.num_sites <= 5000 else ["coloured"]
    runs = {
        sweep: lambda kernel=kernel: ja.sample(0, kernel, temperature, samples=1, burn_in=count - 1, replicas=replicas)
        for sweep in sweeps
        for kernel in [ja.gibbs(model, sweep=sweep)]
    }
    runs["THRML"] = peers.thrml_gibbs(model, temperature, replicas, count)
    if "dense" in runs:  # it too holds the whole matrix
        run = peers.bifurcation(model, device="cuda" if torch.cuda.is_available() else "cpu")
        runs["simulated-bifurcation"] = lambda: run(count, replicas, 0)
    rates = {label: count * replicas * model.num_sites / timed(run)[0] for label, run in runs.items()}
    print(name, "updates per second:", ", ".join(f"{label} {value:.3g}" for label, value in rates.items()), flush=True)
    return rates["coloured"] / rates["THRML"]


if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs memory too
    start()
    sizes = (32, 10) if jax.default_backend() == "cpu" else (1024, 200)
    ratio = min(compare(name, *sizes) for name in ("G22", "G81"))
    if jax.default_backend() == "gpu":
        verdict(f"10 times THRML's updates per second ({ratio:.1f})", ratio >= 10)
    finish()
