from apps.people.admin import accounts, invitations

__all__ = ["accounts", "invitations"]
