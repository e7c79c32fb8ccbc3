"""Finding out how limits hold on this machine, by doing what a start does. As a module, it prints the answer."""

import json
import secrets
import subprocess
import sys

from apps.runtimes.breaches import GIB
from apps.runtimes.local.environment import module_command, module_environment
from apps.runtimes.local.limits import cgroups, members, scopes
from apps.runtimes.local.limits.caps import Caps
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Check, Verdict

LIMITS_CHECK = "Limits"
_NAMES = {cgroups.MEMORY: "memory", cgroups.PIDS: "processes", cgroups.CPU: "CPU weight"}
_FIX = "For the kernel to hold them, give gShare's user a systemd manager of its own: loginctl enable-linger <user>"
_IN_CONTAINER = (
    "gShare has process ids of its own, as in a container. If the driver gives the host's, shares of a card's memory "
    "do not hold. Run it with the host's process ids."
)


def check_limits(*, has_cards: bool) -> Check:
    name = f"check_{secrets.token_hex(8)}"
    command = [*scopes.prefix(name, 1000), *module_command("apps.runtimes.local.limits.check"), name]
    try:
        output = subprocess.check_output(command, env=module_environment(), timeout=REQUEST_TIMEOUT_SECONDS)  # noqa: S603
        version, held = json.loads(output)
    except (subprocess.SubprocessError, OSError, ValueError):
        return Check(LIMITS_CHECK, Verdict.WARNING, "Trying a cgroup failed. The server's log may say why.")
    sentences = [f"Held by cgroups v{version}: {', '.join(_NAMES[each] for each in held)}."] if held else []
    if measured := [name for controller, name in _NAMES.items() if controller not in held]:
        sentences.append(f"Held by measuring four times a second: {', '.join(measured)}.")
    if cgroups.MEMORY not in held and scopes.V2_MARK.exists() and scopes.SYSTEMD_MARK.exists():
        sentences.append(_FIX)
    if has_cards and members.has_own_pids():
        return Check(LIMITS_CHECK, Verdict.WARNING, " ".join([_IN_CONTAINER, *sentences]))
    return Check(LIMITS_CHECK, Verdict.OK, " ".join(sentences))


if __name__ == "__main__":
    made = cgroups.Cgroups.make(sys.argv[1], Caps(GIB, 1000))
    cgroups.remove(made.paths)
    json.dump([made.version, list(made.folders)], sys.stdout)
