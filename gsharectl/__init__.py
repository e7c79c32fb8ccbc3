"""gShare's command-line client. It speaks only the public API, and installs without the server."""

# The server's version too. It stands here because this package is in both wheels.
__version__ = "0.1.0"
