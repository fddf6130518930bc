"""A job of processes with one core each: the time of each driver, and the bytes that it exchanges."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

REPLICAS, SWEEPS = 256, 2000  # the replicas are those of each process


def measure(address, count, number):
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[number]])
    import jax
    from common import data, once

    import jaxanneal as ja

    ja.configure_cpu(1)
    if count > 1:
        options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
        jax.distributed.initialize(address, count, number, **options)
    model = ja.io.read(data("gset/G22"))
    schedule = ja.schedules.automatic(model, steps=SWEEPS)
    options = {"replicas": REPLICAS * count, "devices": jax.devices()}
    calls = {
        "anneal": lambda: ja.anneal(0, model, schedule, **options),
        "sample": lambda: ja.sample(0, model, 1.0, samples=1, burn_in=SWEEPS - 1, **options),
        "tempering": lambda: ja.parallel_tempering(
            0, model, rungs=16, sweeps=SWEEPS, burn_in=0, thin=SWEEPS, **options
        ),
        "population": lambda: ja.population_anneal(0, model, schedule, lead_in=0, **options),
    }
    found = {}
    for name, call in calls.items():
        once(call)
        before = sent()
        found[name] = min(once(call)[0] for _ in range(3)), (sent() - before) / (3 * SWEEPS)
    print(json.dumps(found))
    jax.distributed.shutdown()


def sent():
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def job(count):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    commands = [[sys.executable, "-m", "support.hosts", address, str(count), str(number)] for number in range(count)]
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1])
        for command in commands
    ]
    try:
        return json.loads(processes[0].communicate(timeout=600)[0].splitlines()[-1])
    finally:
        for process in processes:
            process.kill()
            process.wait()


if __name__ == "__main__":
    measure(sys.argv[1], *map(int, sys.argv[2:]))
