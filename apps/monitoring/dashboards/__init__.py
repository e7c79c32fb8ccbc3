"""Grafana dashboards as plain data. Only `grafana`, which turns them into JSON, needs Grafana's SDK."""

from apps.monitoring.dashboards import efficiency, fleet, performance, quotas, team, tenants

DASHBOARDS = tuple(each.DASHBOARD for each in (performance, fleet, tenants, quotas, efficiency, team))
