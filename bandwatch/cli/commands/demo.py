"""`bandwatch demo`"""

import sys
from contextlib import ExitStack
from typing import Annotated

import typer

from bandwatch.cli.main import report
from bandwatch.cli.stack_options import DataDirOption, ModelsOption

app = typer.Typer()
_UNATTENDED_S = 20


@app.command()
def demo(
    seconds: Annotated[
        float | None,
        typer.Option(
            min=1, help=f"How long. By default until Ctrl-C, or {_UNATTENDED_S} off a terminal."
        ),
    ] = None,
    data_dir: DataDirOption = None,
    model: ModelsOption = None,
) -> None:
    """Run the stack and a simulated sensor, and show what was found beside what was sent."""
    from bandwatch.client import load_config
    from bandwatch.client.config import FILE_NAME
    from bandwatch.serving.settings import load_settings
    from bandwatch.stack.demo import run_demo
    from bandwatch.stack.local import AlreadyRunningError, LocalStack, until_signalled

    settings = load_settings(data_dir=data_dir, model=model)
    with until_signalled(), ExitStack() as running:
        try:
            stack = running.enter_context(LocalStack(settings, report))
        except AlreadyRunningError as news:
            if model:
                raise
            typer.echo(f"The demo joins in: {news}")
        else:
            typer.echo(f"Starting Kafka, Prometheus and the services in {stack.data_dir}")
            stack.start_all()
        config = load_config(settings.data_dir / FILE_NAME)
        typer.echo(f"Prometheus API: http://{config.address('prometheus')}")
        typer.echo(f"Console: {config.address('console')}")
        run_demo(config, seconds or (None if sys.stdout.isatty() else _UNATTENDED_S))
