"""`bandwatch results`"""

from functools import partial
from typing import Annotated

import typer

from bandwatch.cli.main import report
from bandwatch.cli.options import ConfigOption, JsonOption
from bandwatch.output.lines import print_json_lines

app = typer.Typer()
_TIME_HELP = "An age such as 10m, or a time such as 2026-05-17T14:30 (local, unless it ends in Z)."


@app.command()
def results(
    sensor: Annotated[str | None, typer.Option(metavar="NAME", help="Only this sensor's.")] = None,
    label: Annotated[str | None, typer.Option(metavar="L", help="A label or a family.")] = None,
    band: Annotated[str | None, typer.Option(metavar="LOW:HIGH", help="Such as 433M:435M.")] = None,
    since: Annotated[str | None, typer.Option(metavar="T", help=_TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help="Like --since.")] = None,
    confidence: Annotated[
        str | None, typer.Option(metavar="LOW[:HIGH]", help="Such as 90%, :80% or 60%:80%.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Go on with new results, through restarts.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what a deployment has found."""
    from bandwatch.client import list_results, load_config
    from bandwatch.client.follow import follow_results
    from bandwatch.client.query import build_query
    from bandwatch.output.listing import print_listing, whole_emissions

    query = build_query(sensor, label, band, since, until, confidence)
    if follow:
        pages = follow_results(partial(load_config, config), query, report)
    else:
        pages = list_results(load_config(config), query)
    if as_json:
        for page in pages:
            print_json_lines(page)
    elif not print_listing(pages if follow else whole_emissions(pages)):
        typer.echo("No results match.", err=True)
