from apps.fleet.admin import clusters, nodes, storage_classes

__all__ = ["clusters", "nodes", "storage_classes"]
