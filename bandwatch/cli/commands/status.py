"""`bandwatch status`"""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import typer

from bandwatch.cli.options import ConfigOption, JsonOption
from bandwatch.errors import BandwatchError
from bandwatch.output.text import printable

app = typer.Typer()


@app.command()
def status(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show a deployment's health, live models and backlog. Exits with 1 if a service is unwell."""
    from bandwatch.client import load_config, service_status
    from bandwatch.client.config import SERVICES

    deployment = load_config(config)
    names = [name for name in SERVICES if name in deployment.addresses]
    if not names:
        raise BandwatchError(f"the config file names none of {', '.join(SERVICES)}")
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda name: service_status(deployment, name), names))
    problems = [answer.problem for answer in answers if answer.problem]
    summary = {
        "healthy": not problems,
        "services": {
            name: {
                "address": deployment.address(name),
                "healthy": not answer.problem,
                "problem": answer.problem or None,
                "warnings": list(answer.warnings),
                "models": dict(sorted(answer.models.items())),
            }
            for name, answer in zip(names, answers, strict=True)
        },
        "topics": {
            topic.name: {
                key: getattr(topic, key) for key in ("waiting", "disk_bytes", "budget_bytes")
            }
            for answer in answers
            for topic in answer.topics
        },
        "artefacts": {
            reason: count
            for answer in answers
            for reason, count in sorted(answer.artefacts.items())
        },
        "overflow_emissions": sum(answer.overflow_emissions for answer in answers),
    }
    typer.echo(json.dumps(summary) if as_json else "\n".join(map(printable, _lines(summary))))
    if problems:
        raise BandwatchError(f"{len(problems)} of {len(names)} services are unwell: {problems[0]}")


def _lines(summary: dict[str, Any]) -> list[str]:
    width = max(len(service["address"]) for service in summary["services"].values()) + 1
    lines = [f"{'Service':<11} {'Address':<{width}} State"]
    for name, service in summary["services"].items():
        state = service["problem"] or ", ".join(["healthy", *service["models"].values()])
        lines.append(f"{name:<11} {service['address']:<{width}} {state}")
        lines += [f"{'':<11} warning: {warning}" for warning in service["warnings"]]
    if summary["topics"]:
        lines += ["", f"{'Topic':<11} {'Waiting':>8}  Disk"]
    for name, topic in summary["topics"].items():
        disk = f"{topic['disk_bytes'] / 2**20:.0f} of {topic['budget_bytes'] / 2**20:.0f} MiB"
        lines.append(f"{name:<11} {topic['waiting']:>8}  {disk}")
    left_out = summary["artefacts"] | {"past a block's cap": summary["overflow_emissions"]}
    if counts := [f"{count:>11}  {reason}" for reason, count in left_out.items() if count]:
        lines += ["", "Left out since preprocess started", *counts]
    return lines
