"""gShare's end of the SSH tunnel. `kubernetes/session_files/gshare_ssh.py` is the pod's."""

import hmac
import json
from collections.abc import Sequence
from datetime import datetime

PATH = "gshare/ssh"  # Under the session's address.
USER = "jovyan"


def ticket(keys: Sequence[str], *, secret: str, expires_at: datetime) -> str:
    """Tell a pod which keys may sign in. It goes by way of the client, so the keys are always today's."""
    terms = json.dumps({"keys": list(keys), "expires": expires_at.timestamp()})
    return f"{hmac.digest(secret.encode(), f'ssh {terms}'.encode(), 'sha256').hex()} {terms}"
