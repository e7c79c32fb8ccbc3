"""A sandbox's way to the network: first its firewall, and only then slirp4netns, which carries its connections."""

import fcntl
import os
import subprocess
from contextlib import ExitStack

from apps.runtimes.local.sandbox import firewall
from apps.runtimes.local.sandbox.programs import file_in_memory, find, is_readable
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS

PACKAGES = {"slirp4netns": "slirp4netns", "nft": "nftables", "nsenter": "util-linux"}  # By program.
_NS_GET_USERNS = 0xB701
_MTU = 65520


class NoWayOut(Exception):
    """The message is a program's own complaint."""


class WayOut:
    """It ends with this process at the latest."""

    def __init__(self, pid: int) -> None:
        self._network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
        # The sandbox's processes have no rights in the user namespace that owns their network. Its maker has all.
        self._owner = fcntl.ioctl(self._network, _NS_GET_USERNS)
        self._rules = ""
        self._helper: subprocess.Popen[bytes] | None = None
        self._lifeline = -1

    def keep_open(self, rules: str, *, ipv6: bool) -> None:
        """Open it, or bring it up to date. If this raises, it is closed."""
        try:
            if rules != self._rules:
                self._load(rules)
            if self._helper is None or self._helper.poll() is not None:
                self._stop_helper()
                self._start_helper(ipv6=ipv6)
        except (NoWayOut, OSError, subprocess.SubprocessError) as error:
            self._stop_helper()
            raise NoWayOut(" ".join(str(error).split())[:300]) from None

    def note_exit(self, pid: int) -> None:
        """For a caller that collects all its children itself, after which this id may be another process's."""
        if self._helper and self._helper.pid == pid:
            self._helper.returncode = 1

    def close(self) -> None:
        self._stop_helper()
        os.close(self._network)
        os.close(self._owner)

    def _as_owner(self) -> list[str]:
        """slirp4netns could go there itself. But as root it would then unmount the machine's shared mounts."""
        return [_program("nsenter"), "--preserve-credentials", f"--user=/proc/self/fd/{self._owner}"]

    def _load(self, rules: str) -> None:
        done = subprocess.run(  # noqa: S603 - fixed programs
            [*self._as_owner(), f"--net=/proc/self/fd/{self._network}", _program("nft"), "--file", "-"],
            input=rules.encode(),
            capture_output=True,
            pass_fds=(self._owner, self._network),
            env={},
            timeout=REQUEST_TIMEOUT_SECONDS,
        )
        if done.returncode:
            raise NoWayOut(f"nft said: {done.stderr.decode(errors='replace')}")
        self._rules = rules

    def _start_helper(self, *, ipv6: bool) -> None:
        with ExitStack() as stack:
            complaints = stack.enter_context(file_in_memory())
            (is_ready, says_ready), (watches, self._lifeline) = os.pipe(), os.pipe()
            stack.callback(os.close, is_ready)
            try:
                self._helper = subprocess.Popen(  # noqa: S603 - a fixed program
                    [
                        *self._as_owner(),
                        *(_program("slirp4netns"), "--configure", f"--mtu={_MTU}", f"--cidr={firewall.SUBNET}"),
                        *("--disable-host-loopback", "--enable-sandbox", "--enable-seccomp"),
                        *(["--enable-ipv6"] if ipv6 else []),
                        *(f"--ready-fd={says_ready}", f"--exit-fd={watches}", "--netns-type=path"),
                        *(f"/proc/self/fd/{self._network}", "eth0"),
                    ],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=complaints,
                    pass_fds=(says_ready, watches, self._owner, self._network),
                    env={},
                    cwd="/",
                )
            finally:
                os.close(says_ready)
                os.close(watches)
            if not (is_readable(is_ready, REQUEST_TIMEOUT_SECONDS) and os.read(is_ready, 1)):
                complaints.seek(0)
                raise NoWayOut(f"slirp4netns said: {complaints.read().decode(errors='replace')}")

    def _stop_helper(self) -> None:
        if self._helper:
            self._helper.kill()
            self._helper.wait()
        if self._lifeline >= 0:
            os.close(self._lifeline)
        self._helper, self._lifeline = None, -1


def _program(name: str) -> str:
    if path := find(name):
        return path
    raise NoWayOut(f"{name} is not installed")
