import os
import pty
import subprocess
import sys
import time

import pytest

from apps.runtimes import activity, activity_script
from apps.runtimes.protocol import Unavailable

pytestmark = pytest.mark.embedded

DAY = 86_400


def touch(path, *, age):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (time.time() - age,) * 2)


@pytest.mark.parametrize(
    ("name", "age", "counts"),
    [
        ("project/src/train.py", 100, True),
        (".local/share/code-server/User/History/1f3a/Ab3d.py", 100, True),
        (".local/share/code-server/heartbeat", 100, False),
        (".jupyter/lab/workspaces/default.jupyterlab-workspace", 100, False),
        ("from-an-archive.txt", -300 * DAY, False),
    ],
)
def test_only_a_persons_own_files_count_as_saved(tmp_path, monkeypatch, name, age, counts):
    monkeypatch.setattr(activity_script, "MAX_ENTRIES", 50)
    monkeypatch.setattr(activity_script, "SEARCH_SECONDS", 60)
    touch(tmp_path / name, age=age)
    for number in range(60):
        touch(tmp_path / f"data/{number}.jpg", age=DAY)
    (tmp_path / "loop").symlink_to(tmp_path)
    os.utime(tmp_path / "loop", (0, 0), follow_symlinks=False)

    found = activity_script.age_of_latest(activity_script.save_times(tmp_path))

    assert found == pytest.approx(age if counts else DAY, abs=30)


@pytest.mark.parametrize("age", ["1e400", "NaN", '"old"', "1e15"])
def test_nonsense_from_a_session_is_no_answer(age):
    fields = f'"busy_kernels": 0, "running_commands": 0, "kernel_age": null, "typed_age": null, "saved_age": {age}'
    fields += ', "moved_bytes": 0, "gpu_programs": 0'
    for output in (f"{{{fields}}}", "", "[]", "{}"):
        with pytest.raises(Unavailable):
            activity.parse(output.encode())


@pytest.fixture
def copier():
    """Starts a program that has moved 16 MiB, and then waits."""
    started = []
    code = "import os, sys; os.read(os.open('/dev/zero', 0), 2**24); print(flush=True); sys.stdin.read()"

    def start(*arguments, name="python", setup="", **options):
        command = [name, "-ISc", f"import os; {setup or 'pass'}; {code}", *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(process := subprocess.Popen(command, executable=sys.executable, **pipes, **options))
        assert process.stdout.readline()
        return process.pid

    yield start
    for process in started:
        process.communicate()


@pytest.mark.skipif(sys.platform != "linux", reason="Only /proc has these counts.")
def test_only_what_background_programs_and_kernels_move_is_counted(copier):
    def copies(*pids):
        return activity_script.count_moved_bytes(list(activity_script.find_processes(list(pids)))) // 2**24

    app, its_helper, kernel_of_vs_code = copier(), copier(), copier("ipykernel_launcher")
    remote_vs_code = copier(name="/home/me/.vscode-server/bin/node", start_new_session=True)
    master, terminal = pty.openpty()
    top = copier(setup=f"os.open({os.ttyname(terminal)!r}, os.O_RDWR)", start_new_session=True)
    download = copier(start_new_session=True)

    assert copies(app, its_helper, remote_vs_code, top) == 0
    assert copies(app, download) == copies(app, kernel_of_vs_code) == 1
    os.close(terminal)
    os.close(master)


@pytest.mark.skipif(sys.platform != "linux", reason="Only /proc lists open files.")
def test_programs_on_the_gpu_are_counted_but_for_jupyterlabs_kernels(copier, tmp_path):
    def on_gpu(*arguments, device="nvidia-uvm"):
        pid = copier(*arguments, setup=f"os.open({str(tmp_path / device)!r}, os.O_CREAT)")
        return activity_script.count_gpu_programs(list(activity_script.find_processes([pid])), ["4f1c-77ab"])

    assert on_gpu("watch.py") == on_gpu("ipykernel_launcher", "--f=kernel-v3d09e.json") == 1
    assert on_gpu("ipykernel_launcher", "-f", "kernel-4f1c-77ab.json") == on_gpu(device="nvidia0") == 0
