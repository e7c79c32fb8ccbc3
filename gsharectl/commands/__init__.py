"""What each command does: it reads its flags, calls the `Client` and prints. A module is imported only to run it."""
