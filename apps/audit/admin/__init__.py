from apps.audit.admin import entries

__all__ = ["entries"]
