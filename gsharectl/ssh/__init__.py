"""OpenSSH to a session, through a websocket."""
