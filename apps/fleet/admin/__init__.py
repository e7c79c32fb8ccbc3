from apps.fleet.admin import clusters, nodes

__all__ = ["clusters", "nodes"]
