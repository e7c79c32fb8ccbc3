"""`python -m tests.gsharectl.measure PYTHON`: figures for docs/develop/benchmarks.md, of the client that PYTHON has.

It uses the server that GSHARE_URL and GSHARE_TOKEN name.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from websocket import ABNF

from tests.gsharectl.far_end import FarEnd

ROUNDS = 30
MEBIBYTES = 1024
RELAY = "import sys; from gsharectl.ssh.tunnel import Tunnel; Tunnel(sys.argv[1], 'ticket').relay(0, 1)"


def start_up(python):
    commands = {"bare": ["-c", "pass"], "--help": ["-m", "gsharectl", "--help"], "list": ["-m", "gsharectl", "list"]}
    seconds = {name: [] for name in commands}
    for _ in range(ROUNDS):  # In turns, so that a busy moment slows them all.
        for name, arguments in commands.items():
            began = time.perf_counter()
            subprocess.run([python, "-I", *arguments], stdout=subprocess.DEVNULL, check=True)
            seconds[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(values) for name, values in seconds.items()}
    for name, median in medians.items():
        print(f"{name}: {median * 1000:.0f} ms, {median / medians['bare']:.1f} × bare")


def throughput(python, direction):
    zeros = ["head", "-c", str(MEBIBYTES * 2**20), "/dev/zero"]
    with tempfile.TemporaryDirectory() as folder, closing(FarEnd()) as far_end:
        trust = {"SSL_CERT_FILE": str(far_end.use_tls(Path(folder)))}
        source = subprocess.Popen(zeros, stdout=subprocess.PIPE).stdout if direction == "up" else subprocess.PIPE
        command = [python, "-I", "-c", RELAY, far_end.url]
        with subprocess.Popen(command, stdin=source, stdout=subprocess.DEVNULL, env=trust) as client:
            far_end.greet()
            began = time.perf_counter()
            if direction == "up":
                while far_end.receive(unmask=lambda _key, data: data)[0] != ABNF.OPCODE_CLOSE:
                    pass
            else:
                for _ in range(MEBIBYTES * 16):
                    far_end.send(bytes(2**16))
            far_end.send(b"", ABNF.OPCODE_CLOSE)
            client.wait()
            print(f"{direction}: {MEBIBYTES / (time.perf_counter() - began):.0f} MiB/s")


if __name__ == "__main__":
    start_up(sys.argv[1])
    for way in ("up", "down"):
        throughput(sys.argv[1], way)
