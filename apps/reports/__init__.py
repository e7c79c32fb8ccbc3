"""Seeing what the hardware does: usage history, the monitoring page, and the series at `/metrics`."""
