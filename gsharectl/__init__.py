"""gShare's Python client, and the command line on top of it. It speaks only the public API."""

# The server's version too. It stands here because this package is in both wheels.
__version__ = "0.1.0"
__all__ = ["Client", "Exit", "Failure"]

from gsharectl.errors import Exit, Failure

TYPE_CHECKING = False  # Importing typing would slow `--help` and completion.
if TYPE_CHECKING:
    from gsharectl.client import Client
else:

    def __getattr__(name):
        if name != "Client":
            raise AttributeError(f"module 'gsharectl' has no attribute {name!r}")
        from gsharectl.client import Client

        return Client
