"""Taking back hardware that nobody is using."""
