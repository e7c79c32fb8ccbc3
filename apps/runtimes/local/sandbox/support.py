"""Whether this machine can sandbox a run, which only trying can tell, and what its admin can do if not."""

import os
import platform
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from apps.runtimes.local.sandbox import bytecode, firewall, gate, plan, programs, system_calls, way_out
from apps.runtimes.local.sandbox.plan import SandboxConfig
from apps.runtimes.local.sandbox.process import NotSetUp, Sandbox
from apps.runtimes.local.sandbox.system import text_of
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Rejected

RETRY_SECONDS = 60
_TUN = Path("/dev/net/tun")
_SYSCTL = Path("/proc/sys")
_WAIT_AT_GATE = f"import os; os.write(0, {gate.HERE!r}); os.read(0, 1)"
_APPARMOR_FIX = (
    "Run: sudo apt install apparmor-profiles && sudo install -m 644 "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)


@dataclass(frozen=True)
class Problem:
    reason: str  # A sentence that anybody may read.
    fix: str  # For the admin.

    def __str__(self) -> str:
        return f"{self.reason} {self.fix}"


@dataclass(frozen=True)
class Support:
    no_sandbox: Problem | None = None
    no_way_out: Problem | None = None


_lock = threading.Lock()
_known: dict[SandboxConfig, tuple[Support, float]] = {}


def of_this_machine(config: SandboxConfig) -> Support:
    """A sandbox that has worked is never given up: if it breaks, runs fail, and none starts without it."""
    with _lock:
        last, tried_at = _known.get(config, (None, 0.0))
        if last is None or (last != Support() and time.monotonic() - tried_at >= RETRY_SECONDS):
            found = examine(config)
            if last is None or last.no_sandbox or not found.no_sandbox:
                last = found
            if not found.no_sandbox:
                bytecode.compile_meanwhile()
            _known[config] = last, time.monotonic()
        return last


def examine(config: SandboxConfig) -> Support:
    if sys.platform != "linux":
        system = "macOS" if sys.platform == "darwin" else platform.system()
        return Support(Problem(f"The sandbox needs Linux, and this is {system}.", "Run gShare on Linux to share it."))
    if platform.machine() not in system_calls.MACHINES:
        reason = f"The sandbox does not know this kind of processor, {platform.machine()}."
        return Support(Problem(reason, f"Run gShare on {' or '.join(system_calls.MACHINES)} to share it."))
    if not programs.find("bwrap"):
        return Support(Problem("bubblewrap is not installed.", "Run: sudo apt install bubblewrap slirp4netns nftables"))
    if any(path.is_relative_to(plan.HOME) for path in (*config.private, Path(sys.prefix), Path(__file__))):
        reason = f"gShare is kept in {plan.HOME}, which is every session's own home folder."
        return Support(Problem(reason, "Move its Python, its code and its data folder elsewhere."))
    try:
        return _try_one(config)
    except (OSError, Rejected, subprocess.SubprocessError) as error:
        return Support(_why_not(str(error)))


def _try_one(config: SandboxConfig) -> Support:
    with programs.file_in_memory() as output:
        sandbox = Sandbox(plan.bare(config), [sys.executable, "-I", "-S", "-c", _WAIT_AT_GATE], env={}, output=output)
        try:
            sandbox.wait_until_set_up(REQUEST_TIMEOUT_SECONDS)
        except NotSetUp:
            sandbox.outer.kill()
            sandbox.outer.wait()
            output.seek(0)
            return Support(_why_not(output.read().decode(errors="replace")))
        try:
            sandbox.way_out.keep_open(
                firewall.rules(firewall.Policy(only_internet=True), firewall.this_machine()), ipv6=False
            )
        except way_out.NoWayOut as error:
            return Support(no_way_out=_why_no_way_out(str(error)))
        finally:
            sandbox.close()
            sandbox.outer.wait(REQUEST_TIMEOUT_SECONDS)
    return Support()


def _why_not(complaint: str) -> Problem:
    def setting(name: str) -> str:
        return text_of(_SYSCTL / name.replace(".", "/")).strip()

    complaint = " ".join(complaint.split())[:300].rstrip(".") or "it did not start in time"
    is_refused = "Permission denied" in complaint or "not permitted" in complaint or "No permissions" in complaint
    if is_refused and setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        return Problem("AppArmor does not let bubblewrap make a user namespace.", _APPARMOR_FIX)
    for name, value in {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}.items():
        if setting(name) == "0":
            fix = f"Run: echo {name}={value} | sudo tee /etc/sysctl.d/90-gshare.conf && sudo sysctl --system"
            return Problem("User namespaces are turned off on this machine.", fix)
    return Problem(
        f"The sandbox does not start here ({complaint}).",
        "It needs bubblewrap 0.5 or later, and leave to make namespaces, which a container or a systemd unit may deny.",
    )


def _why_no_way_out(complaint: str) -> Problem:
    if missing := [package for program, package in way_out.PACKAGES.items() if not programs.find(program)]:
        return Problem(f"The machine lacks {' and '.join(missing)}.", f"Run: sudo apt install {' '.join(missing)}")
    if not os.access(_TUN, os.R_OK | os.W_OK):
        return Problem(f"gShare's user cannot open {_TUN}.", f"Run: sudo modprobe tun && sudo chmod 666 {_TUN}")
    return Problem(f"Their network cannot be set up ({complaint.rstrip('.')}).", "Check nftables and slirp4netns.")
