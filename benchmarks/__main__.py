"""Every timed benchmark in turn, for docs/performance.md. It needs a quiet machine.

make benchmarks [ARGS="NAME..."]    # all, or only those named, such as models or pipeline
"""

import subprocess
import sys

RUNS = (
    "models",
    "models --avx2",
    "inference",
    "files --seconds 120 --gigabytes 10",
    "sweeps speed",
    "sensor",
    "throughput frames",
    "throughput blocks",
    "throughput backlog",
    "throughput flush",
    "fairness",
    "pipeline --dongles 4",
    "pipeline --dongles 5 --workers 2 --seconds 300",
    "scaling",
    "sizing",
    "console",
)

names = {run.split()[0] for run in RUNS}
if not (wanted := set(sys.argv[1:]) or names) <= names:
    sys.exit(f"the benchmarks are: {', '.join(sorted(names))}")
missed = []
for run in (run for run in RUNS if run.split()[0] in wanted):
    print(f"\n$ python -m benchmarks.{run}", flush=True)
    if subprocess.run([sys.executable, "-m", *f"benchmarks.{run}".split()]).returncode:
        missed.append(run)
sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)
