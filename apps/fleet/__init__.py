"""Clusters, their nodes and their cards."""
