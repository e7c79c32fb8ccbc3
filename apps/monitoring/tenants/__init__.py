"""Each team's own GPU metrics, and nobody else's."""
