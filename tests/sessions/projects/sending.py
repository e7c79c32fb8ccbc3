import hashlib
import zlib

from apps.sessions.projects.services import projects


def entry(content):
    return {"mode": 0o644, "pieces": [hashlib.sha256(content).hexdigest()] if content else []}


def project_of(owner, files):
    """From small texts or bytes, by path."""
    contents = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
    pieces = [zlib.compress(content) for content in contents.values() if content]
    return projects.save(owner, {path: entry(content) for path, content in contents.items()}, contents=pieces)
