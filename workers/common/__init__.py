"""What the programs that run in a cluster share. None of them has Django."""
