"""Running clusters and nodes: attaching, registering, draining and deregistering."""
