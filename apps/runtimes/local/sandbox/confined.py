"""A run's sandbox, with all that its supervisor has to do for it."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from apps.runtimes.local import folders, relocation, socket_files
from apps.runtimes.local.environment import SANDBOX_VARIABLE, module_command
from apps.runtimes.local.run_folder import RunFolder
from apps.runtimes.local.sandbox import firewall, plan
from apps.runtimes.local.sandbox.process import Sandbox
from apps.runtimes.local.sandbox.way_out import NoWayOut

NO_NETWORK = "It has no network, so it cannot download anything. An admin can see why with `gshare doctor`."


class Confined(Sandbox):
    def __init__(
        self,
        run: RunFolder,
        run_id: str,
        module: str,
        *,
        env: Mapping[str, str],
        output: int,
        keep: int,
        wrap: Callable[[list[str]], list[str]],
    ) -> None:
        self._run, self._plan, launch = run, plan.Plan.read(run), run.read_launch()
        move = relocation.pending(Path(launch.workspace), launch.volumes)
        self._move: relocation.Move | None = move
        # They are made here, so that the run can put nothing else in their place.
        with socket_files.listen(run.relay_socket) as relay, socket_files.listen(run.activity_socket) as activity:
            listeners = [relay.fileno(), activity.fileno()]
            inside = replace(launch, workspace=str(plan.HOME), is_in_sandbox=True)
            told = json.dumps({"launch": asdict(inside), "move": asdict(move), "listeners": listeners})
            command = [*module_command("apps.runtimes.local.sandbox.inside"), module, str(plan.own_folder(run_id).path)]
            env = {**env, SANDBOX_VARIABLE: told}
            super().__init__(self._plan, command, env=env, output=output, pass_fds=[keep, *listeners], wrap=wrap)

    def connect(self) -> str:
        """Open its way out, or bring that up to date. Return what its owner should know."""
        try:
            rules = firewall.rules(firewall.Policy.read(self._run), firewall.this_machine())
            self.way_out.keep_open(rules, ipv6=self._plan.has_ipv6)
        except (NoWayOut, OSError):
            return NO_NETWORK
        return ""

    def listen(self) -> None:
        super().listen()
        if self.is_settled and self._move:
            relocation.note_done(self._move)
            self._move = None

    def close(self) -> None:
        super().close()
        with suppress(OSError):  # It may be large, and whoever removes the run holds up every other.
            folders.delete(self._run.scratch)
