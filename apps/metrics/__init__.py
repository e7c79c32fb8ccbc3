"""Where each cluster's metrics come from, and what they say of its running sessions."""
