"""gShare's command-line client. It speaks only the public API, and installs without the server."""
