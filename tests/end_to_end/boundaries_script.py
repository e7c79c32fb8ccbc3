"""A member's job, which tries what its argument names and prints, for each, whether it got through.

Everything that it is given was made by the test.
"""

import ctypes
import json
import os
import socket
import sys
from pathlib import Path


def reads(path):
    return bool(Path(path).read_bytes())


def writes(folder):
    Path(folder, "written").write_text("by a job")
    Path(folder, "written").unlink()
    return True


def connects(host, port):
    socket.create_connection((host, port), timeout=30).close()
    return True


def connects_to_socket(address):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
    return True


def sees_process(word):
    def command_of(folder):
        try:
            return (folder / "cmdline").read_text().split("\0")
        except OSError:
            return []

    return any(word in command_of(folder) for folder in Path("/proc").glob("[0-9]*"))


def signals(pid):
    os.kill(pid, 0)
    return True


def finds_shared_memory(key):
    return ctypes.CDLL(None).shmget(key, 0, 0) >= 0


def makes_user_namespace():
    return ctypes.CDLL(None).unshare(0x10000000) == 0


def gets_through(name, *arguments):
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        os._exit(0 if {**globals(), "exists": os.path.exists}[name](*arguments) else 1)
    except OSError:
        os._exit(1)


if __name__ == "__main__":
    print(json.dumps({what: gets_through(*attempt) for what, attempt in json.loads(sys.argv[1]).items()}))
