"""Whether this machine's runs are sandboxed, and so who may use it."""

import os
from pathlib import Path

from django.conf import settings

from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.local.sandbox import support
from apps.runtimes.local.sandbox.plan import SandboxConfig
from apps.runtimes.local.sandbox.support import Problem, Support
from apps.runtimes.protocol import Check, Verdict

CHECK = "Sandbox"
_TURNED_OFF = Support(Problem("The sandbox is turned off.", "Unset GSHARE_LOCAL_SANDBOX to turn it on."))
_AS_ROOT = Problem(
    "gShare runs as root, so even from a sandbox people could change the machine's device files.",
    "Run it as another user, as `gshare set_up_server` has it.",
)


def config() -> SandboxConfig | None:
    return SandboxConfig(settings.SESSION_NETWORK, private_paths()) if settings.LOCAL_SANDBOX else None


def private_paths() -> tuple[Path, ...]:
    # An admin may have moved people's files to a larger disk, and left a link.
    peoples = (_root() / name for name in ("workspaces", "volumes"))
    paths: list[str | Path] = [settings.DATA_DIR, *peoples, settings.SNAPSHOT_DIR, settings.TLS_KEY]
    return tuple(Path(path).expanduser().resolve() for path in paths if path)


def found() -> Support:
    return support.of_this_machine(chosen) if (chosen := config()) else _TURNED_OFF


def _danger_of_members() -> Problem | None:
    return found().no_sandbox or (_AS_ROOT if os.geteuid() == 0 else None)


def admits_members() -> bool:
    if settings.LOCAL_RUNTIME == "everyone":
        return _danger_of_members() is None
    return settings.LOCAL_RUNTIME == "everyone-unsandboxed"


def keeps_members_in(run_id: str) -> bool:
    """Its sandbox holds even if no new one can be made, or if a busy machine was too slow to show that."""
    return settings.LOCAL_RUNTIME == "everyone" and LocalRuntime(_root()).has_sandbox(run_id) is True


def keeps_members_out_of(run_id: str) -> bool:
    """It may have begun before the sandbox worked."""
    return settings.LOCAL_RUNTIME == "everyone" and LocalRuntime(_root()).has_sandbox(run_id) is False


def why_members_are_kept_out() -> str:
    """For a member to read. Empty if they are not, or if the admin has chosen so."""
    if settings.LOCAL_RUNTIME == "everyone" and (problem := _danger_of_members()):
        return f"This machine is for its admins only, because it cannot keep people apart. {problem.reason}"
    return ""


def checks(*, is_demo: bool) -> list[Check]:
    """For the admin. The first says who may use the machine."""
    is_shared, state = is_demo or admits_members(), found()
    if state.no_sandbox and is_shared:
        risk = "Sessions have no sandbox, so everyone can read, change and run all that gShare's user can."
        return [Check(CHECK, Verdict.WARNING, f"{risk} {state.no_sandbox}")]
    if state.no_sandbox:
        verdict = Verdict.WARNING if settings.LOCAL_RUNTIME == "everyone" else Verdict.OK
        return [Check(CHECK, verdict, f"Only super_admins may use this machine, with no sandbox. {state.no_sandbox}")]
    who = "Everyone" if is_shared else "Only super_admins"
    findings = [Check(CHECK, Verdict.OK, f"{who} may use this machine, and each session has a sandbox.")]
    if state.no_way_out:
        findings.append(Check(CHECK, Verdict.WARNING, f"Sessions have no network. {state.no_way_out}"))
    if os.geteuid() == 0 and settings.LOCAL_RUNTIME.startswith("everyone") and not is_demo:
        findings.append(Check(CHECK, Verdict.WARNING, str(_AS_ROOT)))
    return findings


def _root() -> Path:
    return Path(settings.DATA_DIR, "local")
