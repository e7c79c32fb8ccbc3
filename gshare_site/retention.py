"""How long the rows of each growing table are kept."""


def days_from_environment() -> dict[str, int]:
    return {}
