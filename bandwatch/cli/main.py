"""The `bandwatch` entry point."""

import importlib
import io
import os
import pkgutil
import sys
import warnings
from typing import Annotated

import typer

from bandwatch.cli import commands
from bandwatch.errors import BandwatchError
from bandwatch.output.text import printable
from bandwatch.version import installed_version

_EXTRA_OF_MODULE = {"torch": "train", "h5py": "train", "onnxscript": "train"}


def report(problem: object) -> None:
    """Tell the user, in one line on standard error, what went wrong."""
    print(f"bandwatch: {printable(str(problem))}", file=sys.stderr)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"bandwatch {installed_version()}")
        raise typer.Exit


def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def build_app(arguments: list[str]) -> typer.Typer:
    """Import only the command that `arguments` names, to start quickly."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Find out what is on the air.")(_options)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [name for name in names if name in arguments[:1]] or names:
        app.add_typer(importlib.import_module(f"{commands.__name__}.{name}").app)
    return app


def main() -> None:
    # Our matrices are small: BLAS threads only spin. This must precede NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A file's name may have letters that the output's encoding, or a plot's font, lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    try:
        build_app(sys.argv[1:])()
    except (BandwatchError, OSError) as error:
        report(error)
        sys.exit(1)
    except KeyboardInterrupt:  # while the command loads; once it runs, Typer does the same
        sys.exit(130)
    except ModuleNotFoundError as error:
        extra = _EXTRA_OF_MODULE.get(error.name or "", "server")
        report(f"{error.name} is not installed; install Bandwatch with its [{extra}] extra")
        sys.exit(1)
