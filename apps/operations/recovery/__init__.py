"""From a restored database to one that may act on the clusters again."""
