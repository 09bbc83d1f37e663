"""Write the Grafana dashboard: `python tools/dashboard.py`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as look
from grafana_foundation_sdk.models import dashboard as schema

OUTPUT = Path(__file__).parents[1] / "deploy/grafana/dashboards/oml.json"

SOURCE = look.DataSourceRef(type_val="prometheus", uid="${datasource}")
JOB = 'job="$job"'
# A key is any text. Grafana's default escaping lets a quote or a newline break a quoted string,
# so keys go into a raw one, as a regular expression.
MODEL = JOB + ", model=~`${model:regex}`"
EVERY_MODEL = "(?s).*"
SELECTABLE = r"/^[^`\uFFFD]*$/"
"""A raw string cannot hold these two characters. Keys with them show only under All."""


def rate(metric: str, selector: str = JOB) -> str:
    return f"rate(oml_{metric}{{{selector}}}[$__rate_interval])"


def per_model(metric: str) -> str:
    """One line for each model, whichever instance owns it at the time."""
    return f"max by (model) (oml_{metric}{{{MODEL}}})"


def count(metric: str, by: str = "job", selector: str = JOB) -> str:
    """For things too rare to show as a rate."""
    return f"sum by ({by}) (increase(oml_{metric}{{{selector}}}[5m]))"


def mean_duration(name: str) -> str:
    total, number = (count(f"{name}_duration_seconds_{part}") for part in ("sum", "count"))
    return f"{total} / ({number} > 0)"


def quantile(level: float, metric: str, selector: str = JOB) -> str:
    return f"histogram_quantile({level}, sum by (le) ({rate(f'{metric}_bucket', selector)}))"


def figure(
    title: str, about: str, expr: str, unit: str = "short", colours: Mapping[float, str] = {}
) -> stat.Panel:
    """One current number. `colours` maps each level to the colour from there up."""
    first, *rest = colours.items() or [(0, "text")]
    steps = [schema.Threshold(None, first[1]), *(schema.Threshold(*step) for step in rest)]
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .with_target(prometheus.Dataquery().ref_id("A").expr(expr).instant())
        .unit(unit)
        .thresholds(dashboard.ThresholdsConfig().mode(schema.ThresholdsMode.ABSOLUTE).steps(steps))
        .color_mode(look.BigValueColorMode.VALUE)
        .graph_mode(look.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .span(3)
        .height(4)
    )


def graph(
    title: str, about: str, lines: Mapping[str, str], unit: str = "short", *, log: bool = False
) -> timeseries.Panel:
    """`lines` maps a legend to its query."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(look.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(look.TooltipDisplayMode.MULTI)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .unit(unit)
        .legend(legend.placement(look.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(look.SortOrder.DESCENDING))
        .span(8)
        .height(8)
    )
    for letter, (name, expr) in zip("ABCDEFGH", lines.items(), strict=False):
        panel.with_target(
            prometheus.Dataquery().ref_id(letter).expr(expr).legend_format(name).range()
        )
    if log:
        scale = common.ScaleDistributionConfig().type(look.ScaleDistribution.LOG).log(10)
        panel.scale_distribution(scale)
    return panel


# fmt: off
def health() -> Iterator[stat.Panel]:
    yield figure(
        "Alerts firing", "Each instance's /alerts says what to do about each.",
        f'count(ALERTS{{{JOB}, alertstate="firing"}}) or vector(0)', colours={0: "green", 1: "red"})
    yield figure(
        "Instances ready", "The share of the job's targets that are ready, standbys included.",
        f"(sum(oml_ready{{{JOB}}}) or vector(0)) / count(up{{{JOB}}})", "percentunit",
        {0: "red", 0.01: "orange", 1: "green"})
    yield figure(
        "Shards owned", "1 with one model; the topic's partitions with a model per key.",
        f"sum(oml_shards{{{JOB}}}) or vector(0)", colours={0: "red", 1: "green"})
    yield figure(
        "Events a second", "Learned by all models, over five minutes.",
        f"job:oml_events:rate5m{{{JOB}}}")
    yield figure(
        "Models with a problem", "Of all models, whichever are selected.",
        f"count(group by (model) (oml_model_problem{{{JOB}}})) or vector(0)",
        colours={0: "green", 1: "red"})
    yield figure(
        "Lag", "Offsets not yet read.",
        f"job:oml_lag:sum{{{JOB}}}", colours={0: "green", 10_000: "orange"})
    yield figure(
        "Rejected", "The share of events rejected, over five minutes.",
        f"job:oml_rejected:ratio_rate5m{{{JOB}}}", "percentunit",
        {0: "green", 0.01: "orange", 0.05: "red"})
    yield figure(
        "Oldest unsaved change", "Zero when everything is in a snapshot.",
        f"time() - min(oml_oldest_unsaved_timestamp_seconds{{{JOB}}}) or vector(0)", "s",
        {0: "green", 120: "orange", 600: "red"})


def fleet() -> Iterator[timeseries.Panel]:
    yield graph(
        "Problems", "A line for each problem of any model, for as long as it lasts.",
        {"{{model}}: {{problem}}": f"max by (model, problem) (oml_model_problem{{{JOB}}})"})
    yield graph(
        "Models by problem", "Each model is judged against its own past.",
        {"{{problem}}": f"sum by (problem) (oml_models_with_problem{{{JOB}}})"})
    yield graph(
        "Models by verdict", "Against the base distance, on events not yet learned.",
        {"{{verdict}}": f"sum by (verdict) (oml_models_with_verdict{{{JOB}}})"})
    yield graph(
        "Gain over the base", "In comparisons in the right order, or in interleaved clicks.",
        {"{{model}}": per_model("verdict_gain")}, "percentunit")
    yield graph(
        "Rejects by key", "Over each key's life.",
        {"{{model}}: {{reason}}": f"max by (model, reason) (oml_lifetime_rejected{{{MODEL}}})"})
    yield graph(
        "Traffic by key", "Events learned a second.",
        {"{{model}}": f"sum by (model) ({rate('events_total', MODEL)})"})


def learning() -> Iterator[timeseries.Panel]:
    yield graph(
        "Recent loss", "Mean squared error of the last 1,024 or so predictions.",
        {"{{model}}": per_model("recent_loss"),
         "{{model}} baseline": per_model("recent_baseline_loss")}, "sci", log=True)
    yield graph(
        "Recent loss / baseline", "Outliers aside. Below 1 it beats scaled Euclidean distance.",
        {"{{model}}": per_model("recent_loss_ratio")}, "none", log=True)
    yield graph(
        "Relative error", "|p - d| / (p + d) over the selected models. It is at most 1.",
        {"median": quantile(0.5, "relative_error", MODEL),
         "90th percentile": quantile(0.9, "relative_error", MODEL)}, "percentunit")
    yield graph(
        "Recent regret per event", "Against a fixed matrix chosen for the regret window.",
        {"{{model}}": per_model("recent_regret")}, "sci")
    yield graph(
        "Lifetime regret", "Against the best fixed matrix. For wide models, read the lower line.",
        {"{{model}} {{bound}}": f"max by (model, bound) (oml_regret{{{MODEL}}})"}, "sci")
    yield graph(
        "Lifetime loss", "An outlier stays in these. The bound exists under --rule paper only.",
        {"{{model}}": per_model("lifetime_loss"),
         "{{model}} baseline": per_model("lifetime_baseline_loss"),
         "{{model}} best fixed matrix": per_model("comparator_loss"),
         "{{model}} Theorem 2's bound": per_model("loss_bound")}, "sci", log=True)


def stream() -> Iterator[timeseries.Panel]:
    yield graph(
        "Throughput", "A second. One record can hold many events.",
        {"records read": f"sum({rate('records_total')})",
         "events learned, selected models": f"sum({rate('events_total', MODEL)})",
         "records skipped": f"sum({rate('skipped_total')})"})
    yield graph(
        "Lag", "Offsets not yet read.",
        {"partition {{partition}}": f"max by (partition) (oml_lag{{{JOB}}})"})
    yield graph(
        "Rejects", "Events a second. `oml dead-letters` shows them.",
        {"all": f"sum({rate('rejected_total')})",
         "{{reason}}": f"sum by (reason) ({rate('rejected_total')}) > 0"})
    yield graph(
        "Batch duration", "The time to decode and learn one poll.",
        {"median": quantile(0.5, "batch_duration_seconds"),
         "99th percentile": quantile(0.99, "batch_duration_seconds")}, "s")
    yield graph(
        "CPU", "Cores in use, without the refit worker.",
        {"{{instance}}": f"rate(process_cpu_seconds_total{{{JOB}}}[$__rate_interval])",
         "{{instance}} queries":
             f"rate(query_process_cpu_seconds_total{{{JOB}}}[$__rate_interval])"})
    yield graph(
        "Memory", "Resident, without the refit worker. Both count the vectors that they share.",
        {"{{instance}}": f"process_resident_memory_bytes{{{JOB}}}",
         "{{instance}} queries": f"query_process_resident_memory_bytes{{{JOB}}}"}, "bytes")


def search() -> Iterator[timeseries.Panel]:
    yield graph(
        "Clicks", "Those that came apart from their pages, over the state's life.",
        {"{{result}}": f"sum by (result) (oml_lifetime_clicks{{{JOB}}})"})
    yield graph(
        "Pages that wait", "For their clicks. They are closed early when room runs out.",
        {"waiting": f"sum(oml_join_waiting_pages{{{JOB}}})",
         "closed early, ever": f"sum(oml_lifetime_pages_closed_early{{{JOB}}})"})
    yield graph(
        "Problems of instances", "1 while clicks find no page, or the vectors are out of date.",
        {"{{problem}}": f"max by (problem) (oml_problem{{{JOB}}})"})
    yield graph(
        "Vectors", "Every instance should hold them all.",
        {"{{instance}}": f"oml_vectors{{{JOB}}}", "all zero": f"max(oml_zero_vectors{{{JOB}}})"})
    yield graph(
        "Unknown ids", "A second. They have no vector, and are passed over.",
        {"in {{where}}": f"sum by (where) ({rate('unknown_ids_total')})"})
    yield graph(
        "Vectors not read", "Files and records, in the five minutes before each point.",
        {"{{instance}}": count("vector_failures_total", "instance")})


def state() -> Iterator[timeseries.Panel]:
    yield graph(
        "Snapshots", "In the five minutes before each point.",
        {"{{result}}": count("snapshots_total", "result")})
    yield graph(
        "Unsaved events", "What a restart would read again.",
        {"{{instance}}": f"oml_unsaved_events{{{JOB}}}"})
    yield graph(
        "Ownership", "Shards that each instance owns. A standby has none.",
        {"{{instance}}": f"oml_shards{{{JOB}}}"})
    yield graph(
        "Refits", "In the five minutes before each point. not_better is healthy.",
        {"{{result}}": count("refits_total", "result")})
    yield graph(
        "Snapshot and refit duration", "The mean over five minutes.",
        {"snapshot": mean_duration("snapshot"), "refit": mean_duration("refit")}, "s")
    yield graph(
        "Faults", "In the five minutes before each point. Split keys are a current count.",
        {"failed commits": count("commit_failures_total"),
         "failed dead letter writes": count("dead_letter_failures_total"),
         "failed regret solves": count("regret_failures_total"),
         "shards fenced": count("fenced_total"),
         "split keys": f"sum(oml_split_keys{{{JOB}}})"})


def matrix() -> Iterator[timeseries.Panel]:
    yield graph(
        "Learning rate", "The current η, and the least so far.",
        {"{{model}}": per_model("eta"), "{{model}} least": per_model("eta_min")}, "sci", log=True)
    yield graph(
        "Shape", "Both in the prior's coordinates, so the features' units do not count.",
        {"{{model}} condition number": per_model("condition_number"),
         "{{model}} divergence from the prior": per_model("prior_divergence")}, "sci", log=True)
    yield graph(
        "Interventions", "In the five minutes before each point, over the selected models.",
        {name.replace("_", " "): count(f"{name}_total", selector=MODEL)
         for name in ("capped_steps", "held_steps", "drift_resets", "repairs")})
# fmt: on


def choice(name: str, label: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(query)
        .refresh(schema.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(schema.VariableSort.ALPHABETICAL_ASC)
    )


def render() -> str:
    models = (
        choice("model", "Model", f"label_values(oml_lifetime_events{{{JOB}}}, model)")
        .regex(SELECTABLE)
        .multi(True)
        .include_all(True)
        .all_value(EVERY_MODEL)
        .current(schema.VariableOption(text=["All"], value=["$__all"]))
    )
    board = (
        dashboard.Dashboard("oml")
        .uid("oml")
        .description("Written by tools/dashboard.py: change it there.")
        .tags(["oml"])
        .time("now-30m", "now")
        .refresh("30s")
        .tooltip(schema.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
        .with_variable(choice("job", "Job", 'label_values(up{job=~"oml.*"}, job)'))
        .with_variable(models)
    )
    rows: dict[str, Iterator[stat.Panel | timeseries.Panel]] = {
        "Health": health(),
        "Models": fleet(),
        "Loss and regret": learning(),
        "Stream": stream(),
        "Clicks and vectors": search(),
        "Snapshots and refits": state(),
        "Matrix": matrix(),
    }
    for number, (title, panels) in enumerate(rows.items(), 1):
        board.with_row(dashboard.Row(title).id(100 * number))
        for place, panel in enumerate(panels, 1):
            board.with_panel(panel.id(100 * number + place))
    return JSONEncoder(indent=1, sort_keys=True).encode(board.build()) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(render())
