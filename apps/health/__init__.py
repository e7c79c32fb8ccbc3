"""Seeing that a device has failed, fencing it, and bringing it back."""
