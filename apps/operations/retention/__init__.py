"""Deleting history that is older than the site wants to keep."""
