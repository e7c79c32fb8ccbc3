"""A scheme, a host and a port: what an admin allows gShare to send to."""

from urllib.parse import urlsplit


def origin_of(url: str) -> str:
    """The port is left out if it is the usual one. What is no address gives an empty string."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    if not (parts.scheme and parts.netloc):
        return ""
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")
