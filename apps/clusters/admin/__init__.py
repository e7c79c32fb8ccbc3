from apps.clusters.admin import clusters, nodes

__all__ = ["clusters", "nodes"]
