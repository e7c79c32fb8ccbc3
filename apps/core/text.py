"""How the bytes of a file that somebody brings become text.

Only a list of people can be in a legacy encoding, so only `apps.people.imports.files` guesses. A secret is always
UTF-8, since any other reading could change it.
"""

import json


def decode(data: bytes) -> str:
    """Read UTF-8, or the UTF-16 that PowerShell's `>` writes. A byte that fits neither becomes U+FFFD.

    `json.loads` does the same with bytes, and so does gsharectl, which cannot import this.
    """
    return data.decode(json.detect_encoding(data), errors="replace")
