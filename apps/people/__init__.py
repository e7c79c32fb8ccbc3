"""Bringing people in and out: accounts, groups, memberships, invitations and imports."""
