"""People, organizations, groups, roles and API tokens."""
