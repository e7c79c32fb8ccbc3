"""Recording rules and alerts, from one source. `groups` puts them together."""
