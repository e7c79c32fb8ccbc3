"""Moving a run's GPU memory into host memory and back. `protocol` is what the rest of gShare uses of it."""
