"""Setting up an installation, and bringing people in and out."""
