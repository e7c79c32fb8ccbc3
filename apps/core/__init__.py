"""What every app stands on: ids, errors, limits, money, secrets, locks and tasks."""
