"""What people, groups and organizations used and paid, month by month. Credits are read from the ledger alone."""
