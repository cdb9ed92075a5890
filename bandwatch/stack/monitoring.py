"""A Prometheus server that scrapes the services."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from bandwatch.stack import tools
from bandwatch.stack.ports import HOST

_ALERTS = Path(__file__).with_name("alerts.yml")


def prepare_prometheus(folder: Path, port: int, metrics_ports: Mapping[str, int]) -> list[str]:
    """Configure Prometheus in `folder`, and return the command that runs it from there."""
    folder.mkdir(parents=True, exist_ok=True)
    # A power cut can leave one of these empty, and Prometheus 2.34 then will not start. It makes
    # them again from its write-ahead log.
    shutil.rmtree(folder / "data" / "chunks_head", ignore_errors=True)
    jobs = [
        {"job_name": name, "static_configs": [{"targets": [f"{HOST}:{metrics_port}"]}]}
        for name, metrics_port in metrics_ports.items()
    ]
    config = {
        "global": {"scrape_interval": "10s"},
        "rule_files": [str(_ALERTS)],
        "scrape_configs": jobs,
    }
    (folder / "prometheus.yml").write_text(json.dumps(config, indent=2))  # JSON is YAML
    return [
        str(tools.prometheus()),
        "--config.file=prometheus.yml",
        f"--web.listen-address={HOST}:{port}",
        "--web.cors.origin=^$",  # by default, any web page may read it
        "--storage.tsdb.path=data",
        "--storage.tsdb.retention.time=15d",
        "--storage.tsdb.retention.size=256MB",
        "--log.level=warn",
    ]
