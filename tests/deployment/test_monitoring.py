"""What needs no running stack. The panels' queries are run in test_compose.py."""

import json
import re

import yaml

from bandwatch.client.config import SERVICES
from monitoring.dashboards import FOLDER, dashboards
from tests.deployment.programs import ROOT, promtool, run

PROMETHEUS = ROOT / "monitoring/prometheus"


def test_the_dashboards_are_what_the_sdk_builds():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == dashboards(), (
        "run make dashboards"
    )


def test_kubernetes_gets_every_dashboard():
    listed = re.findall(r"\w+\.json", (ROOT / "monitoring/kustomization.yaml").read_text())
    assert sorted(listed) == sorted(dashboards())


def test_promtool_fires_every_alert():
    run(promtool(), "check", "config", PROMETHEUS / "prometheus.yml")
    run(promtool(), "test", "rules", PROMETHEUS / "alerts.test.yml")
    groups = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule}
    tests = (PROMETHEUS / "alerts.test.yml").read_text()
    assert set(re.findall(r"labels: '\{alertname=\"(\w+)\"", tests)) == alerts
    assert all(f"`{alert}`" in (ROOT / "docs/operations.md").read_text() for alert in alerts)


def test_a_dead_service_is_red_on_the_dashboard(tmp_path):
    panels = json.loads((FOLDER / "pipeline.json").read_text())["panels"]
    (target,) = next(panel["targets"] for panel in panels if panel["title"] == "Services")
    values = dict.fromkeys(SERVICES, "1 1 1") | {"history": "1 stale", "train": "1 0 0"}
    del values["console"]  # it never started
    red = "history", "train", "console"
    series = [
        {"series": f'bandwatch_healthy{{job="{job}",instance="a"}}', "values": text}
        for job, text in values.items()
    ]
    expected = [{"labels": f'{{job="{job}"}}', "value": int(job not in red)} for job in SERVICES]
    query = {"expr": target["expr"], "eval_time": "2m", "exp_samples": expected}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [query]}
    (tmp_path / "test.yml").write_text(json.dumps({"tests": [test]}))
    run(promtool(), "test", "rules", tmp_path / "test.yml")
