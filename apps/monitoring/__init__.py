"""The rules and dashboards that gShare ships, and whether a Prometheus has the series that they need."""
