"""What sessions may reach, and how."""


def from_environment() -> object:
    return None
