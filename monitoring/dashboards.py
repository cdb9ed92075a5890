"""Builds the Grafana dashboards with Grafana's SDK: `make dashboards` rewrites their JSON."""

from pathlib import Path

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

from bandwatch.client.config import SERVICES

FOLDER = Path(__file__).parent / "grafana" / "dashboards"
SOURCE = options.DataSourceRef(type_val="prometheus", uid="prometheus")
TAG = "bandwatch"
CHOSEN = '{sensor=~"$sensor"}'
MOST_SERIES = 20


def rate(counter, by="", combine="sum"):
    """Sensors' own counters take `max`, since every ingest replica reports all of them."""
    return f"{combine}{f' by ({by}) ' if by else ''}(rate(bandwatch_{counter}[$__rate_interval]))"


def total(counter, by="", combine="sum"):
    """Over the time range on show."""
    return f"{combine}{f' by ({by}) ' if by else ''}(increase(bandwatch_{counter}[$__range]))"


def latest(gauge, by):
    return f"max by ({by}) (bandwatch_{gauge})"


def _described(panel, title, meaning, unit, queries, is_instant):
    panel.title(title).description(meaning).unit(unit).datasource(SOURCE)
    for letter, (legend, expression) in zip("ABC", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        panel.with_target(query.instant() if is_instant else query.range())
    return panel


def _one_colour():
    return dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("blue")


def graph(title, meaning, unit, queries, is_stacked=False, span=12):
    """`queries` are by their legend."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().legend(legend.display_mode(options.LegendDisplayMode.LIST))
    panel.tooltip(
        common.VizTooltipOptions()
        .mode(options.TooltipDisplayMode.MULTI)
        .sort(options.SortOrder.DESCENDING)
    )
    panel.span(span).height(8).axis_soft_min(0).fill_opacity(60 if is_stacked else 8)
    if is_stacked:
        panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
    return _described(panel, title, meaning, unit, queries, is_instant=False)


def _last_value():
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def figure(title, meaning, unit, queries, span=6, text=options.BigValueTextMode.AUTO):
    panel = stat.Panel().span(span).height(4).reduce_options(_last_value()).text_mode(text)
    panel.graph_mode(options.BigValueGraphMode.NONE).color_scheme(_one_colour())
    return _described(panel, title, meaning, unit, queries, is_instant=True)


def names(title, meaning, queries, span=12):
    return figure(title, meaning, "none", queries, span, options.BigValueTextMode.NAME)


def health(title, meaning, queries):
    """Each name in green for 1, and in red for 0."""
    steps = [models.Threshold(value=None, color="red"), models.Threshold(value=1, color="green")]
    return (
        names(title, meaning, queries)
        .color_mode(options.BigValueColorMode.BACKGROUND)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.THRESHOLDS))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def ranking(title, meaning, legend, expression, span=8):
    panel = bargauge.Panel().span(span).height(8).reduce_options(_last_value()).min(0).decimals(0)
    panel.orientation(options.VizOrientation.HORIZONTAL).color_scheme(_one_colour())
    panel.display_mode(options.BarGaugeDisplayMode.BASIC)
    panel.display_name(legend.replace("{{", "${__field.labels.").replace("}}", "}"))
    queries = {legend: f"sort_desc(topk({MOST_SERIES}, {expression}))"}
    return _described(panel, title, meaning, "short", queries, is_instant=True)


def pipeline():
    def latency(share):
        buckets = rate('latency_seconds_bucket{topic="results"}', "le")
        return f"histogram_quantile({share}, {buckets})"

    def named(expression, label, name):
        return f'label_replace({expression}, "{label}", "{name}", "", "")'

    # A service that is dead has no series, so each stands at 0 unless it says otherwise.
    absent = " or ".join(named("vector(0)", "job", name) for name in SERVICES)
    overflow = named(rate("overflow_emissions_total"), "reason", "past a block's cap")
    firing = 'sum by (alertname) (ALERTS{alertstate="firing"})'
    return [
        health(
            "Services",
            "Red if none runs, or a replica cannot do its work. `bandwatch status` says why.",
            {"{{job}}": f"min by (job) (bandwatch_healthy) or {absent}"},
        ),
        names("Alerts", "Those that fire now.", {"{{alertname}}": firing})
        .no_value("None")
        .color_mode(options.BigValueColorMode.NONE),
        graph(
            "Samples a second",
            "Searched by preprocess, with the margins of blocks.",
            "short",
            {"searched": rate("searched_samples_total")},
        ),
        graph(
            "Classifications a second",
            "Emissions named by the pipeline and by sensors in edge mode.",
            "short",
            {"emissions": rate("results_total")},
        ),
        graph(
            "Left out a second",
            "What preprocess set aside as the receiver's own doing, or had no room for.",
            "short",
            {"{{reason}}": f"{rate('artefacts_total', 'reason')} or {overflow}"},
            span=24,
        ),
        graph(
            "Latency",
            "From a block's arrival at ingest until its results are stored.",
            "s",
            {"median": latency(0.5), "99th percentile": latency(0.99)},
        ),
        graph(
            "Lag",
            "Records that each topic's reader has yet to commit.",
            "short",
            {"{{topic}}": latest("lag_records", "topic")},
        ),
        graph(
            "Rejects a second",
            "Records that can never be processed, and calls that were not let in.",
            "short",
            {
                "record of {{topic}}": rate("rejected_records_total", "topic"),
                "call: {{reason}}": rate("refused_calls_total", "reason"),
            },
        ),
        graph(
            "Budget used",
            "At 100 % a topic's writers wait. `results` keeps up to half, to rebuild history from.",
            "percentunit",
            {"{{topic}}": latest("topic_bytes / bandwatch_topic_budget_bytes", "topic")},
        ),
        graph(
            "Ingested", "Acknowledged to sensors.", "Bps", {"blocks": rate("ingested_bytes_total")}
        ),
        graph(
            "Inference API",
            "A second. Fewer batches than requests means that requests share them.",
            "short",
            {name: rate(f"inference_{name}_total") for name in ("frames", "requests", "batches")},
        ),
        graph(
            "CPU",
            "Cores, of all replicas together.",
            "short",
            {"{{job}}": "sum by (job) (rate(process_cpu_seconds_total[$__rate_interval]))"},
            is_stacked=True,
        ),
        graph(
            "Memory",
            "Of the largest replica.",
            "bytes",
            {"{{job}}": "max by (job) (process_resident_memory_bytes)"},
        ),
    ]


def air():
    views = (
        ("label", "results_total", "label", "{{label}}"),
        ("frequency", "band_results_total", "mhz", "{{mhz}} MHz"),
        ("sensor", "sensor_results_total", "sensor", "{{sensor}}"),
    )
    meaning = "An emission counts once for each block, of about 250 ms, that it lies in."
    panels = []
    for title, counter, by, legend in views:
        panels += [
            graph(
                f"Emissions a second, by {title}",
                meaning,
                "short",
                {legend: f"{rate(counter, by)} > 0"},
                is_stacked=True,
                span=16,
            ),
            ranking(f"Commonest, by {title}", meaning, legend, f"{total(counter, by)} > 0"),
        ]
    return panels


def sensors():
    def gauge(name):
        return latest(f"sensor_{name}{CHOSEN}", "sensor")

    def counter(name):
        return rate(f"sensor_{name}_total{CHOSEN}", "sensor", "max")

    silence = f"time() - {gauge('last_seen_timestamp_seconds')}"
    spool = f"{gauge('spool_bytes')} / ({gauge('spool_limit_bytes')} > 0)"
    graphs = (
        ("Samples a second", "Heard, whether or not they were sent.", "short", counter("samples")),
        ("Uplink", "Acknowledged by ingest.", "Bps", counter("sent_bytes")),
        ("Spool used", "At 100 % the oldest blocks are dropped.", "percentunit", spool),
        ("Blocks dropped a second", "Lost for good.", "short", counter("dropped_blocks")),
        ("Time in gaps", "The receiver gave no samples.", "percentunit", counter("gap_seconds")),
        ("Clock skew", "How far its clock is ahead of ours.", "s", gauge("clock_skew_seconds")),
        (
            "Clipping",
            "Past a percent or so, lower the gain.",
            "percentunit",
            gauge("clipped_ratio"),
        ),
        ("CPU", "Of one core.", "percentunit", gauge("cpu_ratio")),
        ("Temperature", "Where the system gives it.", "celsius", gauge("temperature_celsius")),
    )
    return [
        health(
            "Sensors",
            "Red if silent or in trouble. `bandwatch sensors` says why.",
            {"{{sensor}}": gauge("healthy")},
        ),
        figure("Last seen", "How long ago.", "s", {"{{sensor}}": silence}, span=12),
        *(graph(*text, {"{{sensor}}": expression}, span=8) for *text, expression in graphs),
    ]


def models_and_drift():
    everything, unknown, confidence = (
        rate(f"sensor_{name}_total{CHOSEN}", "sensor")
        for name in ("results", "unknown", "confidence")
    )
    return [
        names(
            "Live models",
            "Two of one kind show only during a swap, or if a worker cannot load the new one.",
            {"{{input_kind}}: {{model}}": latest("live_model", "input_kind, model")},
        ),
        figure("Labels", "Kept.", "none", {"{{input_kind}}": latest("labels", "input_kind")}),
        figure("Refitting", "Whether a refit runs now.", "bool", {"": "max(bandwatch_refitting)"}),
        graph(
            "Share of unknown",
            "A rise means something new on the air, or a changed receiver.",
            "percentunit",
            {"{{sensor}}": f"{unknown} / ({everything} > 0)"},
        ),
        graph(
            "Mean confidence",
            "Of the emissions that were given a name.",
            "percentunit",
            {"{{sensor}}": f"{confidence} / ({everything} - {unknown} > 0)"},
        ),
        graph(
            "The gate's last scores",
            "A candidate must win on held-out labels, and lose at most a point on simulation.",
            "percentunit",
            {
                "{{input_kind}} {{model}}, {{check}}": latest(
                    "gate_score", "input_kind, check, model"
                )
            },
            span=8,
        ),
        ranking(
            "Refits",
            "By verdict, in this time range.",
            "{{input_kind}}: {{outcome}}",
            f"{total('refits_total', 'input_kind, outcome')} > 0",
        ).no_value("None"),
        ranking(
            "Changes of labels",
            "In this time range.",
            "{{change}}",
            total("label_changes_total", "change"),
        ),
    ]


def _dashboard(name, title, panels):
    others = dashboard.DashboardLink("Bandwatch").type(models.DashboardLinkType.DASHBOARDS)
    board = (
        dashboard.Dashboard(title)
        .uid(f"bandwatch-{name}")
        .tags([TAG])
        .readonly()
        .refresh("30s")
        .time("now-1h", "now")
        .timezone("browser")
        .link(others.tags([TAG]).keep_time(True))
    )
    if name in ("sensors", "models"):
        board.with_variable(
            dashboard.QueryVariable("sensor")
            .label("Sensor")
            .datasource(SOURCE)
            .query('label_values({__name__=~"bandwatch_sensor_(healthy|results_total)"}, sensor)')
            .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .multi(True)
            .include_all(True)
            .all_value(".*")
            .current(models.VariableOption(text="All", value="$__all"))
        )
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.id(number))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


def dashboards():
    """JSON text by file name."""
    return {
        f"{name}.json": _dashboard(name, title, panels)
        for name, title, panels in (
            ("pipeline", "Pipeline", pipeline()),
            ("air", "The air", air()),
            ("sensors", "Sensors", sensors()),
            ("models", "Models", models_and_drift()),
        )
    }


if __name__ == "__main__":
    for file_name, text in dashboards().items():
        (FOLDER / file_name).write_text(text)
