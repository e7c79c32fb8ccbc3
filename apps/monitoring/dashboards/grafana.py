"""A dashboard as Grafana's JSON. This needs grafana-foundation-sdk, which gShare does not install to run."""

import json
import re
from itertools import count
from string import ascii_uppercase

from grafana_foundation_sdk.builders import bargauge, common, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from apps.monitoring.dashboards.layout import Bars, Chart, Dashboard, Figure, Filter, Panel, Query, Table, Unit

_SOURCE_VARIABLE = "ds_prometheus"
_SOURCE = options.DataSourceRef(type_val="prometheus", uid=f"${{{_SOURCE_VARIABLE}}}")
_TAG = "gshare"
_GRID_COLUMNS = 24
_FULL_SCALE = {Unit.PERCENT: 100, Unit.RATIO: 1}


def as_json(dashboard: Dashboard) -> str:
    built = (
        builders.Dashboard(dashboard.title)
        .uid(dashboard.uid)
        .description(dashboard.description)
        .tags([_TAG, "gpu"])
        .time(f"now-{dashboard.hours}h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(builders.DashboardLink("GPUs").type(models.DashboardLinkType.DASHBOARDS).tags([_TAG]).keep_time(True))
        .with_variable(builders.DatasourceVariable(_SOURCE_VARIABLE).label("Data source").type("prometheus"))
    )
    for each in dashboard.filters:
        built.with_variable(_variable(each))
    ids = count(1)
    for heading, lines in dashboard.sections.items():
        built.with_row(builders.Row(heading).id(next(ids)))
        for line in lines:
            for panel in line:
                built.with_panel(_panel(panel).id(next(ids)).span(_GRID_COLUMNS // len(line)))
    return json.dumps(built.build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"


def _variable(drop_down: Filter) -> builders.QueryVariable:
    return (
        builders.QueryVariable(drop_down.variable)
        .label(drop_down.title)
        .datasource(_SOURCE)
        .query(f"label_values({drop_down.source}, {drop_down.label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")  # It also matches where there is no such label, as with one cluster to a Prometheus.
        .current(models.VariableOption(selected=True, text="All", value="$__all"))
    )


def _panel(panel: Panel) -> stat.Panel | bargauge.Panel | timeseries.Panel | table.Panel:
    built: stat.Panel | bargauge.Panel | timeseries.Panel | table.Panel
    match panel:
        case Figure():
            built = _figure(panel)
        case Bars():
            built = _bars(panel)
        case Chart():
            built = _chart(panel)
        case _:
            built = _table(panel)
    for letter, query in zip(ascii_uppercase, panel.queries, strict=False):
        built.with_target(_target(panel, query).ref_id(letter))
    return built.title(panel.title).description(panel.note).datasource(_SOURCE)


def _target(panel: Panel, query: Query) -> prometheus.Dataquery:
    target = prometheus.Dataquery().datasource(_SOURCE).expr(query.promql)
    if isinstance(panel, Table):
        return target.instant().format(PromQueryFormat.TABLE)
    target.legend_format(query.name)
    return target.range() if isinstance(panel, Chart) else target.instant()


def _figure(panel: Panel) -> stat.Panel:
    return (
        stat.Panel()
        .height(4)
        .unit(panel.queries[0].unit)
        .reduce_options(_latest())
        .color_mode(options.BigValueColorMode.NONE)
        .graph_mode(options.BigValueGraphMode.NONE)
    )


def _bars(panel: Panel) -> bargauge.Panel:
    unit = panel.queries[0].unit
    built = (
        bargauge.Panel()
        .height(8)
        .unit(unit)
        .min(0)
        .reduce_options(_latest())
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .color_scheme(builders.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .display_name(_bar_name(panel.queries[0]))
    )
    for letter, query in zip(ascii_uppercase[1:], panel.queries[1:], strict=False):
        built.override_by_query(letter, [models.DynamicConfigValue("displayName", _bar_name(query))])
    return built.max(_FULL_SCALE[unit]) if unit in _FULL_SCALE else built


def _bar_name(query: Query) -> str:
    """Grafana leaves a lone bar unnamed if all that it has is a legend."""
    return re.sub(r"\{\{(\w+)\}\}", r"${__field.labels.\1}", query.name)


def _chart(panel: Panel) -> timeseries.Panel:
    unit, legend = panel.queries[0].unit, common.VizLegendOptions().show_legend(True)
    built = (
        timeseries.Panel()
        .height(8)
        .unit(unit)
        .min(0)
        .interval("1m")  # The rules record no more often.
        .legend(legend.display_mode(options.LegendDisplayMode.LIST).placement(options.LegendPlacement.BOTTOM))
    )
    return built.axis_soft_max(_FULL_SCALE[unit]) if unit in _FULL_SCALE else built


def _table(panel: Panel) -> table.Panel:
    """Grafana calls a lone query's column Value, and those of several Value #A, Value #B and so on."""
    names = [f"Value #{letter}" for letter in ascii_uppercase] if len(panel.queries) > 1 else ["Value"]
    headings = {name: query.name for name, query in zip(names, panel.queries, strict=False)}
    organizing = {"excludeByName": {"Time": True}, "renameByName": headings}
    built = (
        table.Panel()
        .height(10)
        .filterable(True)
        .with_transformation(models.DataTransformerConfig("merge", options={}))
        .with_transformation(models.DataTransformerConfig("organize", options=organizing))
    )
    for query in panel.queries:
        built.override_by_name(query.name, [models.DynamicConfigValue("unit", query.unit)])
    return built


def _latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])
