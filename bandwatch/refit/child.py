"""A refit as a process of its own, at low priority, so that the service stays small.

It reads examples from standard input, stores its candidate, and writes the verdict.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import cast

from google.protobuf import proto

from bandwatch.errors import BandwatchError
from bandwatch.stack.tether import tethered
from bandwatch.v1 import training_pb2 as pb

NICENESS = 5  # a third of a stream's share of a busy core: lower, and a refit might never end
TIMEOUT_S = 3600


class RefitError(BandwatchError):
    """A refit that ended without a verdict."""


def refit_in_child(
    store_url: str, live_id: str, examples: Iterable[pb.Example], carry_to: str = ""
) -> pb.Verdict:
    """With `carry_to` it learns nothing new, and carries what stands over to that model's base."""
    command = tethered([sys.executable, "-P", "-m", __name__, store_url, live_id, carry_to])
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile() as job:  # nameless, so that no crash leaves it behind
        for example in examples:
            proto.serialize_length_prefixed(example, cast(BytesIO, job))
        job.seek(0)
        try:
            done = subprocess.run(
                command, stdin=job, stdout=subprocess.PIPE, env=one_thread, timeout=TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            raise RefitError(f"the refit was stopped after {TIMEOUT_S} s") from None
    if done.returncode:
        raise RefitError(f"the refit ended with status {done.returncode}; see the log of train")
    return pb.Verdict.FromString(done.stdout)


def _give_way() -> None:
    os.nice(NICENESS)
    # Linux may share the CPU out by session first, and niceness then counts only within one.
    with suppress(OSError):
        os.setsid()
        Path("/proc/self/autogroup").write_text(str(NICENESS))


def refit_here(
    store_url: str, live_id: str, examples: Iterable[pb.Example], carry_to: str = ""
) -> pb.Verdict:
    from bandwatch.models.store import ModelStore
    from bandwatch.refit.bundles import base_bundle
    from bandwatch.refit.job import carry_over, refit
    from bandwatch.stack.tools import cache_dir

    store = ModelStore(store_url)
    live = store.bundle(live_id)
    if carry_to:
        base = base_bundle(store.bundle(carry_to))
        verdict, candidate = carry_over(live, base, examples, cache_dir())
    else:
        verdict, candidate = refit(live, examples, cache_dir())
    if candidate:
        store.add(candidate)
    return verdict


def main(store_url: str, live_id: str, carry_to: str) -> None:
    _give_way()
    job = cast(BytesIO, sys.stdin.buffer)  # any buffered file will do
    examples = iter(partial(proto.parse_length_prefixed, pb.Example, job), None)
    try:
        verdict = refit_here(store_url, live_id, examples, carry_to)
    except (BandwatchError, OSError) as error:
        verdict = pb.Verdict(outcome=pb.Verdict.FAILED, reason=str(error))
    sys.stdout.buffer.write(verdict.SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
