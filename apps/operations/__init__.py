"""What an operator does to the whole installation: bootstrapping, checking, backing up and restoring."""
