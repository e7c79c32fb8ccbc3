"""Templates: saved sessions that one link opens, with the starter files that are handed out to them."""
