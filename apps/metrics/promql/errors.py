class QueryRefused(ValueError):
    """The message is for whoever wrote the query."""


def excerpt(text: str) -> str:
    """Quote a piece of the query in a message, however long it is."""
    return repr(text if len(text) <= 40 else f"{text[:40]}…")
