"""What a session has used over its life, and what follows from that."""
