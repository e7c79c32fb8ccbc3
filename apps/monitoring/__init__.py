"""Seeing what the hardware does: the admin's page, `/metrics`, rules, dashboards, and each team's own metrics."""
