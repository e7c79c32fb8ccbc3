"""Moving a running session's GPU memory into host memory, so that its cards are free, and back."""
