"""The inventory: clusters, their nodes and their cards."""
