"""What the admin's monitoring page shows."""
