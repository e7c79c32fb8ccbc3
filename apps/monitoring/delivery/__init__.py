"""Writing a team's metrics to its own Prometheus."""
