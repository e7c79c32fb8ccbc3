"""Runs sessions as processes of the server's own user on this machine, each in a sandbox where that works."""

import errno
import importlib.util
import json
import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import filelock
import psutil

from apps.core.disk_room import Room
from apps.runtimes import activity, disks, folder_sizes, ssh
from apps.runtimes.folder_sizes import Count
from apps.runtimes.jobs import Output
from apps.runtimes.jupyter_script import SAFE_MODE_VARIABLE
from apps.runtimes.live import CardSample, Counters
from apps.runtimes.local import (
    cards,
    daemons,
    folders,
    host_paths,
    job_output,
    links,
    log,
    processes,
    relocation,
    spare_room,
    usage,
)
from apps.runtimes.local.environment import RELAY_VARIABLE, module_command, module_environment, packed
from apps.runtimes.local.file_servers import LocalFileServers
from apps.runtimes.local.limits import cgroups, frameworks, scopes
from apps.runtimes.local.limits.caps import Caps, LimitFiles
from apps.runtimes.local.limits.check import check_limits
from apps.runtimes.local.parking import LocalParking
from apps.runtimes.local.run_folder import Launch, RunFolder, State
from apps.runtimes.local.sandbox import asking, firewall, plan, support
from apps.runtimes.local.sandbox.plan import SandboxConfig
from apps.runtimes.protocol import (
    HOST_USAGE_CHECK,
    REQUEST_TIMEOUT_SECONDS,
    Check,
    Claim,
    FilesMissing,
    NodeReport,
    OfferUnusable,
    Phase,
    Probe,
    Rejected,
    Report,
    Unavailable,
    Verdict,
    Workload,
    WorkloadRef,
    WorkloadSpec,
    WorkloadStatus,
    WorkspaceRef,
)
from apps.runtimes.relay import RelayLock
from apps.runtimes.usage import Activity, GpuUsage, HostUsage
from apps.runtimes.volumes import (
    DiskUsage,
    HostFolder,
    NewStorage,
    SiteSource,
    Source,
    SourceReport,
    StorageClassReport,
    VolumeMount,
    VolumeRef,
)

# Not the hostname, which changes on a laptop and would strand the workspaces.
NODE_NAME = "localhost"
SIMULATED_CPUS = 32
SIMULATED_MEMORY_MIB = 256 * 1024
ID_PATTERN = re.compile(r"\w+", re.ASCII)
LAST_COUNT_SECONDS = 2  # Its cards are held meanwhile.
STORAGE_CLASS = StorageClassReport("local", "A folder on this machine", expandable=True, is_default=True)
_DISK_FULL = "gShare's disk is full."
_NO_SOURCES = "The local runtime cannot mount an NFS export or a claim. Mount it on the machine, and offer that folder."


class LocalRuntime:
    """Implements `protocol.Runtime`. Any number of threads and processes may share one `root`."""

    def __init__(
        self,
        root: Path,
        *,
        simulate_cards: bool = False,
        sandbox: SandboxConfig | None = None,
        private: Sequence[Path] = (),
    ) -> None:
        """`private` is what of gShare's, besides `root`, no offered folder may hold."""
        self._private = [root.resolve(), *private]
        self._sandbox_config = sandbox
        self._root = root.absolute()
        self._runs = self._root / "runs"
        self._workspaces = self._root / "workspaces"
        self._spare_room = self._root / "spare"
        self._simulate_cards = simulate_cards
        self.parking = LocalParking(
            self._root,
            node=NODE_NAME,
            inventory=self._inventory,
            find_run=self._run,
            exclusively=self._exclusively,
            run_python=_output_of_python,
            apart=partial(LocalRuntime, sandbox=sandbox, private=self._private),
        )

    @property
    def file_servers(self) -> LocalFileServers:
        return LocalFileServers(self._root, self._working_sandbox, self._private, _reporting_system_errors)

    def probe(self) -> Probe:
        return Probe(
            uid="local",
            checks=(
                _check_jupyterlab(),
                self._check_folder(),
                self._check_cards(),
                check_limits(has_cards=bool(self._inventory().devices)),
            ),
        )

    def observe(self) -> Report:
        observed_at = datetime.now(UTC)
        policy = firewall.Policy.of(self._sandbox_config.network) if self._sandbox_config else None
        with self._exclusively():
            paths = sorted(path for path in self._runs.iterdir() if path.is_dir())
            for run in map(RunFolder, paths):
                if policy and run.egress.exists():  # A change of the settings reaches those that are running.
                    with suppress(OSError):
                        policy.write(run)
            workloads = tuple(status for path in paths if (status := _status(RunFolder(path))))
            if any(self._workspaces.iterdir()):
                spare_room.hold_back(self._spare_room)
        return Report(observed_at, nodes=(self._node(),), workloads=workloads)

    def inspect(self, ref: WorkloadRef) -> WorkloadStatus | None:
        with self._exclusively():
            return _status(self._run(ref))

    def apply(self, spec: WorkloadSpec) -> None:
        if spec.node != NODE_NAME:
            raise Rejected(f"The local runtime has no node named {spec.node}.")
        if not spec.secret:
            raise Rejected("A session cannot start without a secret.")
        mounted = {mount.folder: self._mounted(mount) for mount in spec.volumes}
        volumes = {name: volume.folder for name, volume in mounted.items()}
        own = [volume for volume in mounted.values() if volume.folder == volume.place]
        if environment := Path(spec.image) if host_paths.is_environment(spec.image) else None:
            try:
                host_paths.check_environment(environment, self._private)
            except Rejected as error:
                raise OfferUnusable(str(error)) from None
        run, workspace = self._run(spec.ref), self._workspace(spec.ref.workspace)
        sandbox = self._working_sandbox()
        launch = Launch(
            str(workspace),
            spec.grace_seconds,
            spec.job.argv_with_folders(str(links.hub_of(run, sandbox))) if spec.job else None,
            [str(volume.folder) for volume in own if not (sandbox and volume.read_only)],
            spec.base_path,
            environment=str(environment or ""),
            cards=cards.real_uuids(spec.gpu.uuids) if spec.gpu else None,
            share_mib=spec.gpu.memory_mib if spec.gpu else None,
        )
        env = _variables(spec, workspace, sandbox)
        devices = cards.device_files(spec.gpu) if sandbox else []
        policy = firewall.Policy.of(sandbox.network) if sandbox else None
        scope = scopes.prefix(run.run_id, spec.cpu_millis)
        with self._exclusively():
            if _status(run):
                return
            if datetime.now(UTC) > spec.create_before:
                raise Unavailable("The time allowed for creating the session has passed.")
            if spec.job and Room.at(self._root).is_full:
                raise Unavailable(_DISK_FULL)
            self._check_files_exist(spec)
            spare_room.hold_back(self._spare_room)
            spare_room.give_if_needed(self._spare_room)
            for folder in (workspace, *(volume.folder for volume in own)):
                folders.make_private(folder)
            folders.reopen(workspace)
            folders.delete(run.path)  # An earlier attempt may have been cut short.
            run.create(launch, time_limit_seconds=spec.time_limit_seconds)
            LimitFiles(run.path).create(Caps.of(spec, workspace=workspace, scratch=run.scratch, volumes=volumes))
            places = {name: volume.place for name, volume in mounted.items()} if sandbox else volumes
            links.link_volumes(spec, workspace, run, places, sandbox)
            if sandbox and policy:
                run.scratch.mkdir()
                policy.write(run)
                plan.for_run(
                    sandbox,
                    run,
                    workspace=workspace,
                    volumes=mounted.values(),
                    environment=environment,
                    devices=devices,
                    memory_mib=spec.memory_mib,
                ).write(run)
            starter = daemons.start(
                "apps.runtimes.local.supervisor", run, lock=run.supervisor_lock, env=env, prefix=scope
            )
        daemons.wait_until_detached(starter)

    def has_sandbox(self, run_id: str) -> bool | None:
        """No part of the protocol. A run keeps what it began with. None for one that is not here."""
        run = RunFolder(self._runs / _folder_name(run_id))
        return run.sandbox_plan.exists() if run.is_whole() else None

    def set_time_limit(self, ref: WorkloadRef, seconds: int | None) -> None:
        with _reporting_system_errors(), suppress(FileNotFoundError):
            self._run(ref).write_time_limit(seconds)

    def remove(self, ref: WorkloadRef, *, force: bool = False) -> None:
        self._remove(self._run(ref), force=force)

    def logs(self, ref: WorkloadRef, *, max_bytes: int) -> str:
        with _reporting_system_errors():
            return log.tail(self._run(ref).log, max_bytes)

    def output(self, ref: WorkloadRef, *, after: str = "") -> Output:
        with _reporting_system_errors():
            state = self._run(ref).read_state() or State()
            folder, is_final = self._run(ref).job_output, state.ended_at is not None
            return job_output.read(folder, after, is_final=is_final, unwritten=state.unwritten_output)

    def workspace_nodes(self, ref: WorkspaceRef) -> frozenset[str]:
        return frozenset({NODE_NAME})

    def workspace_class(self, ref: WorkspaceRef) -> StorageClassReport | None:
        return STORAGE_CLASS if self._workspace(ref).is_dir() else None

    def expand_workspace(self, ref: WorkspaceRef, size_gib: int) -> bool:
        self._grow(ref.session_id, size_gib)
        return self._workspace(ref).is_dir()

    def disk_usage(self, ref: WorkloadRef, folders: Sequence[str]) -> DiskUsage:
        stdin = disks.script_input(str(self._workspace(ref.workspace)), str(self._run(ref).volumes), folders)
        return disks.parse(_output_of_python(disks.PYTHON_ARGUMENTS, stdin), folders)

    def folder_sizes(self, ref: WorkloadRef, folders: Sequence[str]) -> dict[str, Count]:
        with _reporting_system_errors():
            files, state = LimitFiles(self._run(ref).path), self._run(ref).read_state()
            counts, caps = files.read_counts(), files.read_caps()
        if caps and state and state.ended_at:  # It may have written or deleted since its warden last counted.
            paths = {name: caps.folders[name].path for name in folders if name in caps.folders}
            stdin = folder_sizes.script_input(list(paths.values()), seconds=LAST_COUNT_SECONDS, as_owner=True)
            output = _output_of_python(folder_sizes.PYTHON_ARGUMENTS, stdin)
            for name, found in folder_sizes.parse(output, list(paths)).items():
                if found.is_whole or found.used_bytes > counts.get(name, found.used_bytes):
                    counts[name] = found.used_bytes
        return {folder: Count(counts[folder]) for folder in folders if folder in counts}

    def delete_workspace(self, ref: WorkspaceRef) -> None:
        with _reporting_system_errors():
            folders.delete(self._workspace(ref))
            relocation.forget(self._root, self._workspace(ref))

    def claims(self) -> tuple[Claim, ...]:
        with _reporting_system_errors():
            found = [*self._workspaces.glob("ses_*"), *(self._root / "volumes").glob("vol_*")]
        return tuple(Claim(folder.name, str(folder)) for folder in sorted(found))

    def storage_classes(self) -> tuple[StorageClassReport, ...]:
        return (STORAGE_CLASS,)

    def examine_source(self, source: SiteSource) -> SourceReport:
        if not isinstance(source, HostFolder):
            raise Rejected(_NO_SOURCES)
        host_paths.check_folder(Path(source.path), self._private)
        return SourceReport(host_paths.can_be_written(Path(source.path)))

    def volume_nodes(self, ref: VolumeRef) -> frozenset[str] | None:
        return None

    def expand_volume(self, ref: VolumeRef, size_gib: int) -> bool:
        self._grow(ref.volume_id, size_gib)
        return self._volume(ref.volume_id).is_dir()

    def delete_volume(self, ref: VolumeRef, source: Source) -> None:
        with _reporting_system_errors():
            folders.delete(self._volume(ref.volume_id))
            relocation.forget(self._root, self._volume(ref.volume_id))

    def remove_stray(self, handle: str) -> bool:
        run = RunFolder(self._runs / _folder_name(handle))
        with self._exclusively():
            if _status(run) is None:
                return False
            was_going = run.stop_requested()
        self._remove(run, force=False)
        return not was_going

    def set_cordoned(self, node: str, cordoned: bool) -> None:
        """Only gShare starts workloads here, so its own record of the cordon is enough."""

    def set_fenced_cards(self, node: str, uuids: Collection[str]) -> frozenset[str]:
        """As `set_cordoned`."""
        return frozenset()

    def add_relay(self, ref: WorkloadRef, lock: RelayLock) -> str:
        run = self._run(ref)
        # The run's supervisor ends whatever carries its id.
        env = module_environment() | {RELAY_VARIABLE: json.dumps(asdict(lock)), processes.RUN_VARIABLE: ref.run_id}
        with self._exclusively():
            if (status := _status(run)) is None or status.is_over:
                raise Unavailable("The session is not running.")
            if not run.relay_socket.exists():
                run.relay_socket.parent.mkdir(exist_ok=True)
                command = module_command("apps.runtimes.local.relay", run.path)
                daemons.wait_until_detached(subprocess.Popen(command, env=env, start_new_session=True))  # noqa: S603
        return str(run.relay_socket)

    def gpu_usage(self, workloads: Sequence[Workload], *, since: datetime) -> GpuUsage:
        if self._simulate_cards:
            return usage.simulated_gpu_usage()
        owners = {process.pid: each.pod for each in workloads for process in self._look_into(each.ref)[1]}
        return usage.real_gpu_usage(owners, since=since)

    def host_usage(self, workloads: Sequence[Workload]) -> HostUsage:
        found = {}
        for workload in workloads:
            state, members = self._look_into(workload.ref)
            if members:
                found[workload.run_id] = usage.host_use(members, app_pid=state.app_pid)
        return HostUsage(found)

    def activity(self, ref: WorkloadRef, *, secret: str) -> Activity:
        state, members = self._look_into(ref)
        if state.started_at and members:
            return Activity(running_commands=1)
        if not (state.url and members):
            raise Unavailable("The session is not running.")
        if state.init_pid:
            question = activity.script_input(url=state.url, token=secret, home=str(plan.HOME))
            return activity.parse(asking.ask(self._run(ref).activity_socket, question))
        home, pids = self._workspace(ref.workspace), [process.pid for process in members]
        stdin = activity.script_input(url=state.url, token=secret, home=str(home), pids=pids)
        return activity.parse(_output_of_python(activity.PYTHON_ARGUMENTS, stdin))

    def probe_usage(self) -> tuple[Check, ...]:
        return (Check(HOST_USAGE_CHECK, Verdict.OK, "They are read from each session's own processes."),)

    def counters(self, ref: WorkloadRef) -> Counters:
        """This and `card_samples` are no part of the protocol. They do here what a cluster's agents do."""
        state, members = self._look_into(ref)
        if not members:
            raise Unavailable("The session is not running.")
        return usage.counters(members, app_pid=state.app_pid)

    def card_samples(self, ref: WorkloadRef, uuids: Sequence[str]) -> tuple[CardSample, ...]:
        if self._simulate_cards or not uuids:
            return tuple(CardSample(uuid, percent=0, memory_bytes=0) for uuid in uuids)
        try:
            return usage.card_samples(self._look_into(ref)[1], ref.pod, uuids)
        except Unavailable:
            return ()  # The cluster's probe says what is wrong with the driver.

    def _check_files_exist(self, spec: WorkloadSpec) -> None:
        for owner_id in spec.must_exist:
            is_workspace = owner_id == spec.ref.workspace.session_id
            folder = self._workspace(spec.ref.workspace) if is_workspace else self._volume(owner_id)
            if not folder.is_dir():
                raise FilesMissing(Claim(owner_id, str(folder)))

    def _mounted(self, mount: VolumeMount) -> plan.Volume:
        place = self._volume(mount.volume_id)
        if isinstance(mount.source, NewStorage):
            return plan.Volume(place, place, mount.read_only)
        if not isinstance(mount.source, HostFolder):
            raise Rejected(_NO_SOURCES)
        try:
            found = host_paths.check_folder(folder := Path(mount.source.path), self._private)
        except Rejected as error:
            raise OfferUnusable(str(error), volume_id=mount.volume_id) from None
        return plan.Volume(folder, place, mount.read_only, inode=(found.st_dev, found.st_ino))

    def _working_sandbox(self) -> SandboxConfig | None:
        config = self._sandbox_config
        return config if config and not support.of_this_machine(config).no_sandbox else None

    def _grow(self, owner_id: str, size_gib: int) -> None:
        with self._exclusively():
            for path in self._runs.iterdir():
                LimitFiles(path).grow(owner_id, size_gib)

    def _look_into(self, ref: WorkloadRef) -> tuple[State, set[psutil.Process]]:
        """A run's state and its living processes, its supervisor aside."""
        with _reporting_system_errors():
            state = self._run(ref).read_state() or State()
            return state, processes.survivors(ref.run_id, state)

    def _remove(self, run: RunFolder, *, force: bool) -> None:
        with self._exclusively():
            if daemons.is_running(run.supervisor_lock) or daemons.is_running(run.sweeper_lock):
                run.request_stop(force=force)
                return
            state = run.read_state()
            if state is None or not processes.survivors(run.run_id, state):
                cgroups.remove(LimitFiles(run.path).read_cgroups())  # Its supervisor may have been killed.
                folders.delete(run.path)
                return
            run.request_stop(force=force)
            env = module_environment()
            starter = daemons.start("apps.runtimes.local.sweeper", run, lock=run.sweeper_lock, env=env)
        daemons.wait_until_detached(starter)

    def _run(self, ref: WorkloadRef) -> RunFolder:
        return RunFolder(self._runs / _folder_name(ref.run_id))

    def _workspace(self, ref: WorkspaceRef) -> Path:
        return self._workspaces / _folder_name(ref.session_id)

    def _volume(self, volume_id: str) -> Path:
        return self._root / "volumes" / _folder_name(volume_id)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        """Keep other callers out, so that none of them sees a run half made or half deleted."""
        with _reporting_system_errors():
            for folder in (self._root, self._runs, self._workspaces):
                folders.make_private(folder)
            with filelock.FileLock(self._root / "lock", timeout=REQUEST_TIMEOUT_SECONDS):
                yield

    def _inventory(self) -> cards.Inventory:
        return cards.simulated_inventory() if self._simulate_cards else cards.real_inventory()

    def _node(self) -> NodeReport:
        if self._simulate_cards:
            cpus, memory_mib = SIMULATED_CPUS, SIMULATED_MEMORY_MIB
        else:
            cpus, memory_mib = os.cpu_count() or 1, psutil.virtual_memory().total // cards.MIB
        inventory = self._inventory()
        return NodeReport(NODE_NAME, cpus * 1000, memory_mib, inventory.devices, cuda_version=inventory.cuda_version)

    def _check_folder(self) -> Check:
        try:
            with self._exclusively():
                return Check("Folder", Verdict.OK, f"Workspaces are kept in {self._workspaces}.")
        except Unavailable as failure:
            return Check("Folder", Verdict.FAILED, f"{failure} Check that the server can write to {self._root}.")

    def _check_cards(self) -> Check:
        inventory = self._inventory()
        models = ", ".join(device.model for device in inventory.devices)
        found = f"Found {models}." if models else "Found no NVIDIA card, so sessions here are CPU-only."
        if inventory.problems:
            return Check("Cards", Verdict.WARNING, " ".join([found, *inventory.problems, "Check nvidia-smi."]))
        return Check("Cards", Verdict.OK, found)


def _variables(spec: WorkloadSpec, workspace: Path, sandbox: SandboxConfig | None) -> dict[str, str]:
    inherited, personal = module_environment() | {"HOME": str(workspace)}, frameworks.with_share(spec)
    if sandbox:
        inherited.pop("TMPDIR", None)
        inherited |= {"HOME": str(plan.HOME), "USER": ssh.USER, "LOGNAME": ssh.USER}
        personal = sandbox.network.environment(personal)
    return inherited | {
        "CUDA_VISIBLE_DEVICES": cards.cuda_visible_devices(spec.gpu),
        RELAY_VARIABLE: json.dumps(asdict(spec.relay_lock)),
        **packed(personal),
        **({SAFE_MODE_VARIABLE: "1"} if spec.safe_mode and not spec.job else {}),
        **(spec.job.environment if spec.job else {"JUPYTER_TOKEN": spec.secret}),
    }


def _output_of_python(arguments: Sequence[str], stdin: bytes) -> bytes:
    """Run a script apart, as in a pod: a workspace on a stalled mount must not stall the caller."""
    try:
        return subprocess.run(  # noqa: S603 - our own script
            [sys.executable, *arguments], input=stdin, env={}, capture_output=True, timeout=REQUEST_TIMEOUT_SECONDS
        ).stdout
    except (subprocess.SubprocessError, OSError):
        raise Unavailable("The session's apps did not answer in time.") from None


def _check_jupyterlab() -> Check:
    if importlib.util.find_spec("jupyterlab"):
        return Check("JupyterLab", Verdict.OK, "JupyterLab is installed.")
    return Check("JupyterLab", Verdict.FAILED, "JupyterLab is missing. Run: pip install jupyterlab")


def _status(run: RunFolder) -> WorkloadStatus | None:
    # In this order, a supervisor found alive was alive at `now`, and one found dead has written its last.
    now = datetime.now(UTC)
    is_supervised = daemons.is_running(run.supervisor_lock)
    state = run.read_state()
    if state is None and not is_supervised:
        return None
    state = state or State()
    found = partial(WorkloadStatus, run.run_id, handle=run.run_id, started_at=_moment(state.started_at))
    found = partial(found, breaches=LimitFiles(run.path).read_breaches())
    found = partial(found, notice=f"{links.notice(run.volumes)} {state.notice}".strip())

    if ended_at := _moment(state.ended_at):
        ended = found(Phase.ENDED, state.end_reason, alive_at=ended_at, ended_at=ended_at)
        return replace(ended, exit_code=state.exit_code, timed_out=state.timed_out)
    if not is_supervised:
        reason = "The machine restarted, or the session's supervisor was killed."
        return found(Phase.ENDED, reason, alive_at=_moment(state.heartbeat_at))
    if state.url or state.started_at:
        address = str(run.relay_socket) if run.relay_socket.parent.exists() else ""
        return found(Phase.READY, state.end_reason, relay_address=address, alive_at=now)
    return found(Phase.STARTING, "" if run.read_launch().job else "JupyterLab is starting.", alive_at=now)


def _moment(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)


def _folder_name(identifier: str) -> str:
    # An empty id, or "..", would name everybody's files.
    if not ID_PATTERN.fullmatch(identifier):
        raise Rejected(f"{identifier!r} is not a valid id.")
    return identifier


@contextmanager
def _reporting_system_errors() -> Iterator[None]:
    try:
        yield
    except filelock.Timeout as error:
        raise Unavailable("The local runtime is too busy to answer.") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Unavailable(_DISK_FULL) from error
        raise Unavailable(f"The local runtime met a system error: {error.strerror or error}.") from error
