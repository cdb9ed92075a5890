"""What a run of the `bandwatch` command costs."""

import os
import subprocess
import sys
from dataclasses import dataclass

# A child's peak memory starts from its parent's, so a small process does the starting.
_LAUNCHER = """
import os, resource, subprocess, sys, time
if sys.argv[1] == "one-core":
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
start = time.perf_counter()
subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)
"""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s ({self.cpu_s:.2f} s of CPU), peak {self.peak_mb:.0f} MB"


def cost_of(*arguments: object, one_core: bool = False, **variables: str) -> Cost:
    launcher = [sys.executable, "-c", _LAUNCHER, "one-core" if one_core else "any"]
    command = [sys.executable, "-m", "bandwatch", *map(str, arguments)]
    # An installed package has its bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    figures = subprocess.check_output([*launcher, *command], env=environment)
    return Cost(*map(float, figures.split()))
