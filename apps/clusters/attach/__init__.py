"""Bringing a cluster into the fleet in one pass that is safe to repeat. docs/operate/clusters.md describes it."""
