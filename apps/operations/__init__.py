"""What an operator does to the whole installation: attaching, checking, backing up and restoring."""
