"""JSON Lines."""

import json
import sys
from collections.abc import Iterable

from bandwatch.results import Result


def print_json_lines(results: Iterable[Result]) -> None:
    """Flushes, so that the next program in a pipe sees live results at once."""
    sys.stdout.writelines(json.dumps(result.to_json()) + "\n" for result in results)
    sys.stdout.flush()
