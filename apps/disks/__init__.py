"""How full workspaces and volumes are, and growing a workspace."""
