"""File servers as the local runtime starts them: real processes, in the real sandbox."""

import os
from dataclasses import replace

import pytest

from apps.runtimes.files import greeting, program
from apps.runtimes.files.protocol import FileServerRef, FileServerSpec
from apps.runtimes.local import file_servers, spare_room
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.local.sandbox import support
from apps.runtimes.local.sandbox.plan import SandboxConfig
from apps.runtimes.protocol import FilesMissing, OfferUnusable
from apps.runtimes.relay import RelayLock
from apps.runtimes.volumes import HostFolder, NewStorage
from gsharectl.transfer.entries import FileError
from gsharectl.transfer.remote import RemoteFolder, Way
from tests.files.processes import file_server_at
from tests.support import needs
from tests.support.small_disk import small_disk
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

LOCK = RelayLock.for_credential("credential", "countersign")
SPEC = FileServerSpec(FileServerRef("", "files_1"), LOCK, "vol_A", NewStorage("local", 1, True), False, False, "g", "u")


@pytest.fixture
def servers_in():
    made = []

    def make(root, *, sandbox=True):
        config = SandboxConfig(private=(root,)) if sandbox else None
        if config and (problem := support.of_this_machine(config).no_sandbox):
            needs.missing(problem.reason)
        made.append(LocalRuntime(root, sandbox=config).file_servers)
        return made[-1]

    yield make
    for servers in made:
        for status in servers.all():
            servers.remove(status.ref)


def files_of(servers, spec=SPEC):
    def connect(_adds):
        return Way(greeting.greet(servers.connect(servers.ensure(spec)), "credential", "countersign"), "/", {})

    return RemoteFolder(connect)


def test_server_sees_only_its_folder_cannot_write_to_a_read_only_one_and_ends_when_removed(servers_in, tmp_path):
    servers, offered = servers_in(tmp_path / "local"), tmp_path / "dataset"
    offered.mkdir()
    (offered / "cat").write_text("cat")
    files_of(servers).write("private", b"")
    spec = replace(
        SPEC, ref=FileServerRef("", "files_2"), folder_id="vol_B", source=HostFolder(str(offered)), read_only=True
    )

    assert files_of(servers, spec).read("cat", max_bytes=3) == b"cat"

    process = file_server_at((status := servers.ensure(spec)).address)
    inside = f"/proc/{process.pid}/root"
    assert not os.path.exists(f"{inside}{tmp_path}/local/volumes")  # noqa: PTH110
    assert os.statvfs(f"{inside}/home/jovyan").f_flag & os.ST_RDONLY
    assert os.readlink(f"/proc/{process.pid}/ns/net") != os.readlink("/proc/self/ns/net")  # noqa: PTH115
    servers.remove(status.ref)
    wait_for(lambda: not os.path.exists(inside))  # noqa: PTH110 - a zombie has no root either

    offered.rename(tmp_path / "moved")
    offered.symlink_to(tmp_path / "local")
    with pytest.raises(OfferUnusable):
        servers.ensure(spec)


def test_without_a_sandbox_it_ends_when_unused_starts_again_and_makes_no_lost_folder_anew(
    servers_in, tmp_path, monkeypatch
):
    servers, folder = servers_in(tmp_path, sandbox=False), tmp_path / "volumes/vol_A"
    monkeypatch.setattr(program, "LINGER_SECONDS", 0)
    servers.ensure(SPEC)
    wait_for(lambda: servers.all()[0].is_over)
    monkeypatch.undo()

    files_of(servers).write("a", b"")
    folder.rename(tmp_path / "elsewhere")
    with pytest.raises(FilesMissing):
        servers.ensure(replace(SPEC, must_exist=True))

    monkeypatch.setattr(file_servers, "MOST_SERVERS_EACH", 1)
    servers.ensure(replace(SPEC, ref=FileServerRef("", "files_2"), folder_id="vol_B"))
    assert [status.ref.id for status in servers.all()] == ["files_2"]


def test_it_starts_on_a_disk_with_no_byte_and_no_inode_left_and_leaves_gshare_its_room(servers_in, tmp_path):
    with small_disk(tmp_path / "disk", mib=20) as disk:
        servers, folder = servers_in(root := disk.path / "local"), disk.path / "local/volumes/vol_A"
        folder.mkdir(parents=True)
        spare_room.hold_back(root / "spare")
        (folder / "checkpoint").write_bytes(content := os.urandom(4 * 2**20))
        disk.fill(inodes=True)
        files = files_of(servers)

        assert files.read("checkpoint", max_bytes=2**30) == content
        assert files.delete("checkpoint")
        files.write("small", bytes(2**20))
        with pytest.raises(FileError, match="The disk is full"):
            files.write("large", bytes(os.statvfs(root).f_bavail * os.statvfs(root).f_frsize - 2**19))
