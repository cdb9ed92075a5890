"""`bandwatch up`"""

import shlex
import signal

import typer

from bandwatch.cli.main import report
from bandwatch.cli.stack_options import DataDirOption, ModelsOption

app = typer.Typer()


@app.command()
def up(data_dir: DataDirOption = None, model: ModelsOption = None) -> None:
    """Run Kafka, Prometheus and the services on this machine, until Ctrl-C."""
    from bandwatch.client.config import default_data_dir
    from bandwatch.serving.settings import load_settings
    from bandwatch.stack.local import LocalStack, until_signalled

    settings = load_settings(data_dir=data_dir, model=model)
    with until_signalled(), LocalStack(settings, report) as stack:
        typer.echo(f"Starting in {stack.data_dir}")
        stack.start_all()
        for name, address in stack.config.addresses.items():
            typer.echo(f"  {name:<11} {'http://' * (name == 'prometheus')}{address}")
        typer.echo("Ready. Ctrl-C stops it. In another terminal, try:")
        if stack.data_dir != default_data_dir().absolute():
            typer.echo(f"  export BANDWATCH_CONFIG={shlex.quote(str(stack.config_path))}")
        typer.echo("  bandwatch sensor simulated --id first --seconds 5\n  bandwatch results")
        while True:
            signal.pause()
