import re
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, ["---"] * len(header), *rows))
    return "".join(f"| {line} |\n" for line in lines)


def codes(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def sentence(text: str) -> str:
    """Help for a terminal, as one line of Markdown."""
    text = " ".join(text.split())
    if re.match(r"[a-z]+(?![\w/])", text):  # But not gShare, a path or a name from the code.
        text = text[0].upper() + text[1:]
    text = re.sub(r"`[^`]*`|([*<])", lambda found: {"*": r"\*", "<": "&lt;"}.get(found[1], found[0]), text)
    return text if not text or text.endswith(".") else f"{text}."
