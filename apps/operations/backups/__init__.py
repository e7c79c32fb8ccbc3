"""Writing the database to a file, and putting such a file back."""
