"""How the bytes of a file that somebody brings become text, and text becomes data.

Only a list of people can be in a legacy encoding, so only `apps.people.imports.files` guesses. A secret is always
UTF-8, since any other reading could change it.
"""

import json
from typing import Any

import yaml


class Unparsable(Exception):
    """It is only the place, such as " (line 2)", or empty. A parser's own words may quote a secret."""


def decode(data: bytes) -> str:
    """Read UTF-8, or the UTF-16 that PowerShell's `>` writes. A byte that fits neither becomes U+FFFD.

    `json.loads` does the same with bytes, and so does gsharectl, which cannot import this.
    """
    return data.decode(json.detect_encoding(data), errors="replace")


def parse_json_or_yaml(text: str, loader: type[yaml.BaseLoader] = yaml.BaseLoader) -> list[Any]:
    """Return each document. The loader builds only text, lists and dicts, and no merge keys, which can explode."""
    try:
        try:
            return [json.loads(text)]  # First, because YAML refuses JSON that is indented with tabs.
        except json.JSONDecodeError:
            return list(yaml.load_all(text, Loader=loader))
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Unparsable(f" (line {mark.line + 1})" if mark else "") from None
