"""Where sessions run. Nothing here imports Django."""
