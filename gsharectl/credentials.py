import json
import os
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

from gsharectl import files
from gsharectl.errors import Exit, Failure


def path() -> Path:
    return files.config_dir() / "login.json"


def save(url: str, token: str) -> None:
    files.replace(path(), json.dumps({"url": url, "token": token}).encode())


def stored() -> tuple[str, str] | None:
    try:
        login = json.loads(path().read_bytes())
        return str(login["url"]), str(login["token"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None


def load(url: str | None = None, token: str | None = None) -> tuple[str, str]:
    """The address and the token: those given, else the environment's, else the stored ones."""
    own_url = os.environ.get("GSHARE_URL")
    if token is None and not (url and own_url and checked_url(url) != checked_url(own_url)):
        token = os.environ.get("GSHARE_TOKEN")  # Like the stored token, it goes only to its own address.
    elif token is not None:
        token = checked_token(token)
    url = url or own_url
    if url and token:
        return checked_url(url), checked_token(token)
    if (login := stored()) is None:
        message = "You are not signed in. Run `gsharectl login URL`, or set GSHARE_URL and GSHARE_TOKEN."
        raise Failure(Exit.NOT_SIGNED_IN, message)
    stored_url, stored_token = login
    if url and checked_url(url) != stored_url:
        raise Failure(Exit.NOT_SIGNED_IN, f"Your stored token is for {stored_url}. For {url}, set GSHARE_TOKEN too.")
    return checked_url(stored_url), checked_token(token or stored_token)


def checked_url(text: str) -> str:
    url = (text if "://" in text else f"https://{text}").rstrip("/").removesuffix("/api/v1")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[^!-~]|[@?#]", url):
        raise Failure(Exit.USAGE, "The address should look like https://gshare.example.org.")
    return url


def checked_token(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text.strip()):
        raise Failure(Exit.NOT_SIGNED_IN, "That is not a token. Make one on gShare's Tokens page.")
    return text.strip()


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def read_secret(prompt: str) -> str:
    """Never an argument, which the shell's history and `ps` would show."""
    from getpass import getpass

    try:
        if sys.stdin.isatty():
            return getpass(f"{prompt}: ")
        return re.sub(r"\r?\n\Z", "", sys.stdin.buffer.read().decode("utf-8-sig"))  # A guess could change it.
    except (EOFError, UnicodeError):
        raise Failure(Exit.USAGE, "Expected a value in plain text, as UTF-8.") from None
