"""`bandwatch sensor`"""

from typing import Annotated

import typer

from bandwatch.cli.main import report
from bandwatch.cli.options import CenterOption, ConfigOption, FormatOption, RateOption, SwapIqOption
from bandwatch.output.progress import with_progress
from bandwatch.recordings import ReaderOptions
from bandwatch.sensor import sources

app = typer.Typer()


@app.command()
def sensor(
    source: Annotated[
        str,
        typer.Argument(help=f"A recording, a sweep log, - for a pipe, or `{sources.SIMULATED}`."),
    ],
    name: Annotated[str, typer.Option("--id", metavar="NAME", help="The sensor's name.")],
    fast: Annotated[bool, typer.Option("--fast", help="Do not wait for real time.")] = False,
    rate_hz: RateOption = None,
    center_hz: CenterOption = None,
    sample_format: FormatOption = None,
    swap_iq: SwapIqOption = False,
    psd: Annotated[
        bool, typer.Option("--psd", help="Send power spectra in place of IQ, for a slow uplink.")
    ] = False,
    seconds: Annotated[
        float | None, typer.Option(min=0.001, help="Stop after this much signal.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the simulated scene.")] = 0,
    patience: Annotated[
        float, typer.Option(min=0, help="Seconds to wait for a lost server to come back.")
    ] = 120,
    config: ConfigOption = None,
) -> None:
    """Send samples to a deployment. Exits with 0 once all are acknowledged."""
    from bandwatch.client import load_config
    from bandwatch.messaging.codec import check_sensor_name
    from bandwatch.sensor.uplink import Uplink

    check_sensor_name(name)
    if source == sources.SIMULATED:
        blocks = sources.simulated_blocks(sources.live_scene(seed, rate_hz), name, center_hz)
        blocks = blocks if fast else sources.paced(blocks)
    else:
        options = ReaderOptions(rate_hz, center_hz, sample_format, swap_iq)
        blocks = sources.recorded_blocks(source, options, name, is_paced=not fast)
    if seconds is not None:
        blocks = sources.first_seconds(blocks, seconds)
    if psd:
        from bandwatch.sweeps.reduction import reduce_to_psd

        blocks = reduce_to_psd(blocks)
    uplink = Uplink(load_config(config), patience, report)
    uplink.publish(with_progress(blocks, name, seconds))
    count = uplink.acknowledged_blocks
    typer.echo(f"{name}: {count} block{'s' * (count != 1)} acknowledged", err=True)
