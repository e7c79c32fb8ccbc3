"""Comparing a restored database with its clusters. `services.confirming` settles the differences."""
