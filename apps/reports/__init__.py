"""What work costs: the wallet page, budgets, reports and bills."""
