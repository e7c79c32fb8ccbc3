"""What `protocol.Runtime` promises, as tests that every runtime has to pass."""

import io
import json
import re
import shlex
import zipfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from ulid import ULID

from apps.runtimes import setup_command
from apps.runtimes.jobs import JobSpec
from apps.runtimes.kubernetes import time_limit
from apps.runtimes.protocol import Phase, Unavailable, Verdict, Workload, WorkloadRef
from apps.runtimes.usage import Activity
from apps.runtimes.volumes import Identity, NewStorage, VolumeMount, VolumeRef
from tests.runtimes import hostile_home
from tests.support.jupyter import call, connect, run_code
from tests.support.relays import url_through
from tests.support.waiting import wait_for

WHEEL_NAME = "contract_sample-1.0-py3-none-any.whl"

# A training job in the background, which takes three seconds to write its checkpoint.
SLOW_SAVER = """
import pathlib, signal, sys, time

def save(*_):
    time.sleep(3)
    (pathlib.Path.home() / "checkpoint.txt").write_text("saved")
    sys.exit()

signal.signal(signal.SIGTERM, save)
print("training", flush=True)
time.sleep(600)
"""


def sample_wheel():
    info = "contract_sample-1.0.dist-info"
    files = {
        "contract_sample.py": "ANSWER = 42\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: contract-sample\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return buffer.getvalue()


def wait_until_ready(runtime, ref):
    def status_once_ready():
        status = runtime.inspect(ref)
        assert status is not None
        assert status.phase is not Phase.ENDED, f"{status.reason}\n{runtime.logs(ref, max_bytes=4000)}"
        return status if status.phase is Phase.READY else None

    return wait_for(status_once_ready, timeout=180, what=lambda: f"READY, not {runtime.inspect(ref)}")


def start(runtime, spec):
    """Start the workload, and return an address that leads through its relay to its app."""
    runtime.apply(spec)
    return url_through(wait_until_ready(runtime, spec.ref).relay_address) + spec.base_path


def stop(runtime, ref, *, force=False, timeout=90):
    def nothing_is_left():
        runtime.remove(ref, force=force)
        return runtime.inspect(ref) is None

    wait_for(nothing_is_left, timeout=timeout, interval=0.2)


def new_job(script, *arguments):
    return JobSpec(f"job_{ULID()}", 1, ("sh", "-c", script, "sh", *arguments))


def run_job(runtime, spec):
    """Return how it ended, and all that it printed."""
    runtime.apply(spec)
    wait_for(
        lambda: runtime.inspect(spec.ref).phase is Phase.ENDED, timeout=180, what=lambda: runtime.inspect(spec.ref)
    )
    ended = runtime.inspect(spec.ref), runtime.output(spec.ref).text
    stop(runtime, spec.ref, force=True)
    return ended


def new_volume(runtime):
    storage = NewStorage(runtime.storage_classes()[0].name, size_gib=1, any_node=False)
    return VolumeMount(f"vol_{ULID()}", "data", storage, read_only=False)


def observed(runtime, ref):
    return [workload for workload in runtime.observe().workloads if workload.run_id == ref.run_id]


class RuntimeContract:
    """A subclass supplies two fixtures.

    `runtime` is the runtime under test. `make_spec(**overrides)` returns a `WorkloadSpec` with new ids on a
    real node, and clears it away after the test; `ref=` takes a `WorkloadRef`, to reuse a workspace.

    Starting JupyterLab takes seconds, so each test that does covers several promises.
    """

    def test_probe_passes_and_always_names_the_same_cluster(self, runtime):
        probe = runtime.probe()

        assert probe.failures == ()
        assert probe.uid
        assert probe.uid == runtime.probe().uid
        assert {check.verdict for check in runtime.probe_usage()} == {Verdict.OK}

    def test_report_lists_the_node_that_workloads_run_on(self, runtime, make_spec):
        name = make_spec().node
        before = datetime.now(UTC)

        report = runtime.observe()

        [node] = [node for node in report.nodes if node.name == name]
        assert node.ready
        assert node.cpu_millis > 0
        assert node.memory_mib > 0
        assert before <= report.observed_at <= datetime.now(UTC)

    def test_what_was_never_created_is_absent_and_can_be_removed(self, runtime, make_spec):
        ref = make_spec().ref

        runtime.remove(ref)
        runtime.remove(ref, force=True)
        runtime.delete_workspace(ref.workspace)
        mount = new_volume(runtime)
        volume = VolumeRef(ref.workspace.namespace, mount.volume_id)
        runtime.delete_volume(volume, mount.source)

        assert (runtime.volume_nodes(volume), runtime.expand_volume(volume, 2)) == (None, False)
        assert runtime.inspect(ref) is None
        assert runtime.logs(ref, max_bytes=1000) == ""
        assert runtime.host_usage([Workload(ref, make_spec().node)]).runs == {}
        with pytest.raises(Unavailable):
            runtime.activity(ref, secret="any")

    def test_nothing_is_created_after_the_deadline(self, runtime, make_spec):
        spec = make_spec(create_before=datetime.now(UTC) - timedelta(seconds=1))

        with pytest.raises(Unavailable):
            runtime.apply(spec)

        assert runtime.inspect(spec.ref) is None
        assert observed(runtime, spec.ref) == []

    def test_applying_again_leaves_one_workload_that_only_its_secret_opens(self, runtime, make_spec):
        spec = make_spec()
        runtime.apply(spec)
        url = start(runtime, spec)
        started = call("GET", url, spec.secret, "api/status").json()["started"]

        runtime.apply(spec)

        status = runtime.inspect(spec.ref)
        assert (status.run_id, status.phase) == (spec.ref.run_id, Phase.READY)
        assert call("GET", url, spec.secret, "api/status").json()["started"] == started
        assert url.endswith("/")
        assert abs(datetime.now(UTC) - status.alive_at) < timedelta(minutes=2)
        assert status.ended_at is None
        assert [(seen.phase, seen.relay_address) for seen in observed(runtime, spec.ref)] == [
            (Phase.READY, status.relay_address)
        ]

        assert call("GET", url, "not-the-secret", "api/status").status_code == 403
        log = runtime.logs(spec.ref, max_bytes=100_000)
        assert "Jupyter Server" in log
        assert spec.secret not in log + url
        assert 0 < len(runtime.logs(spec.ref, max_bytes=50).encode()) <= 50

        _assert_only_work_is_activity(runtime, spec, url)
        _assert_use_is_measured(runtime, spec)

        stop(runtime, spec.ref, force=True)
        assert observed(runtime, spec.ref) == []

    def test_a_job_gets_its_words_and_variables_unchanged_and_begins_only_once(self, runtime, make_spec):
        words, value = ["$(HOME)", "$$", "a b", "", "é\n'"], "two\n$(HOME) 'lines'"
        script = 'printf "[%s]" "$@" "$MINE"; yes | head -1 >&2; printf "%s" "${PWD#$HOME}end"; exit 3'
        spec = make_spec(job=new_job(script, *words), environment={"MINE": value})
        began = datetime.now(UTC) - timedelta(seconds=1)

        status, printed = run_job(runtime, spec)

        assert printed == "".join(f"[{word}]" for word in [*words, value]) + "y\nend"
        assert (status.exit_code, status.reason) == (3, "The command exited with code 3.")
        assert began <= status.started_at <= status.ended_at
        again = make_spec(ref=replace(spec.ref, run_id=make_spec().ref.run_id), node=spec.node, job=spec.job)
        status, printed = run_job(runtime, again)
        assert (status.exit_code, "had already begun" in printed) == (125, True)

    def test_a_job_stops_itself_at_its_time_limit_with_time_to_save(self, runtime, make_spec, monkeypatch):
        monkeypatch.setattr(time_limit, "KUBELET_SYNC_SECONDS", 0)  # This limit never changes.
        spec = make_spec(job=new_job(f"exec python3 -c {shlex.quote(SLOW_SAVER)}"), time_limit_seconds=5)

        status, printed = run_job(runtime, spec)

        assert (status.timed_out, status.exit_code, printed) == (True, None, "training\n")
        assert status.ended_at - status.started_at >= timedelta(seconds=7)  # Its limit, and then its checkpoint.
        runtime.set_time_limit(spec.ref, 60)

    def test_it_says_what_its_workspace_and_each_volume_hold(self, runtime, make_spec):
        volume = new_volume(runtime)
        script = "head -c 70M /dev/zero >a; head -c 90M /dev/zero >volumes/data/b; echo written; sleep 600"
        spec = make_spec(volumes=(volume,), job=new_job(script))
        runtime.apply(spec)
        wait_until_ready(runtime, spec.ref)
        wait_for(lambda: runtime.output(spec.ref).text)

        def tens_of_mib():
            counts = runtime.folder_sizes(spec.ref, ["", "data", "missing"])
            return {folder: count.used_bytes // (10 * 2**20) for folder, count in counts.items() if count.is_whole}

        wait_for(lambda: tens_of_mib() == {"": 7, "data": 9}, what=tens_of_mib)
        assert runtime.disk_usage(spec.ref, []).written_bytes >= 160 * 2**20
        stop(runtime, spec.ref, force=True)
        runtime.delete_volume(VolumeRef(spec.ref.workspace.namespace, volume.volume_id), volume.source)

    def test_a_job_that_is_stopped_can_save_and_never_passes_for_one_that_succeeded(self, runtime, make_spec):
        saver = SLOW_SAVER.replace("time.sleep(3)", "print('saving', flush=True); time.sleep(3)")
        saver = saver.replace('"training"', r'"\rtraining 1%\rtraining 2%", end=""')  # A bar, with no end of line.
        spec = make_spec(job=new_job(f"exec python3 -c {shlex.quote(saver)}"))
        runtime.apply(spec)
        assert wait_until_ready(runtime, spec.ref).relay_address
        first = wait_for(lambda: (output := runtime.output(spec.ref)).text.endswith("2%") and output)
        assert first.text == "\rtraining 1%\rtraining 2%"
        assert runtime.output(spec.ref, after=first.cursor) == replace(first, text="")
        assert runtime.activity(spec.ref, secret=spec.secret).is_busy
        assert runtime.disk_usage(spec.ref, ["missing"]).workspace.free_bytes > 0

        runtime.remove(spec.ref)

        assert wait_for(lambda: runtime.output(spec.ref, after=first.cursor).text) == "saving\n"
        assert wait_for(lambda: runtime.output(spec.ref, after=first.cursor).is_last)

        def is_over():
            status = runtime.inspect(spec.ref)
            assert status is None or status.exit_code is None
            return status is None or status.phase is Phase.ENDED

        wait_for(is_over)
        stop(runtime, spec.ref)
        reader = new_job("cat checkpoint.txt")
        again = make_spec(ref=replace(spec.ref, run_id=make_spec().ref.run_id), node=spec.node, job=reader)
        assert run_job(runtime, again)[1] == "saved"
        assert runtime.workspace_class(spec.ref.workspace).name in {each.name for each in runtime.storage_classes()}
        assert runtime.expand_workspace(spec.ref.workspace, 1)

    def test_nothing_in_the_home_folder_stops_opens_or_locks_jupyterlab(self, runtime, make_spec):
        furnish = new_job('exec python3 -I -c "$@"', hostile_home.FURNISH, json.dumps(hostile_home.FILES))
        first = make_spec(job=furnish)
        assert run_job(runtime, first)[0].exit_code == 0

        def next_run(**overrides):
            return make_spec(ref=replace(first.ref, run_id=make_spec().ref.run_id), node=first.node, **overrides)

        setup = setup_command.variables('echo "$TASK $(cat notes.txt) $GSHARE_SETUP"; exit 3', digest="1", edition=0)
        spec = next_run(environment=hostile_home.VARIABLES | setup | {"TASK": "read"})
        url = start(runtime, spec)

        ending = wait_for(lambda: setup_command.ending_in(runtime.logs(spec.ref, max_bytes=100_000)), what="the setup")
        assert ending == (3, "read notes \n")
        _assert_only_its_secret_opens(spec, url)
        _assert_what_is_the_persons_works(spec, url)
        log = runtime.logs(spec.ref, max_bytes=100_000)
        assert ("ignores IdentityProvider.token, " in log, "sha1:ab:cd" in log) == (True, False)

        run_code(url, spec.secret, hostile_home.MAKE_WORSE)
        stop(runtime, spec.ref, force=True)
        safe = next_run(environment=hostile_home.VARIABLES, safe_mode=True)
        url = start(runtime, safe)

        assert call("GET", url, safe.secret, "hello").status_code == 404
        assert _page_config(safe, url)["disabledExtensions"] == []
        assert run_code(url, safe.secret, "print(open('notes.txt').read())") == "notes\n"
        _assert_terminal_prints(safe, url, "echo $(cat ~/notes.txt)$((6 * 7))", "notes42")

    def test_stray_is_removed_by_its_handle(self, runtime, make_spec):
        spec = make_spec()
        runtime.apply(spec)
        [stray] = observed(runtime, spec.ref)

        assert runtime.remove_stray(stray.handle)

        wait_for(lambda: not runtime.remove_stray(stray.handle) and runtime.inspect(spec.ref) is None)

    def test_cordoning_a_missing_node_is_no_error(self, runtime):
        runtime.set_cordoned("no-such-node", True)

    def test_work_outlives_a_run_until_the_workspace_is_deleted(self, runtime, make_spec):
        """So does a volume's, until the volume is, and both outlive a change of UID."""
        mount = new_volume(runtime)
        first = make_spec(grace_seconds=60, volumes=(mount,))
        workspace = first.ref.workspace
        volume = VolumeRef(workspace.namespace, mount.volume_id)

        def next_run(**overrides):
            run_id = make_spec().ref.run_id
            return make_spec(ref=WorkloadRef(workspace, run_id), node=first.node, volumes=(mount,), **overrides)

        work = f"""
import pathlib, subprocess, sys
pathlib.Path("notes.txt").write_text("notes")
pathlib.Path("volumes/data/kept.txt").write_text("kept")
(pathlib.Path.home() / ".dotfile").write_text("settings")
pathlib.Path({WHEEL_NAME!r}).write_bytes({sample_wheel()!r})
pip = subprocess.run("pip install --no-index {WHEEL_NAME}", shell=True, capture_output=True, text=True)
assert pip.returncode == 0, pip.stderr
job = subprocess.Popen([sys.executable, "-c", {SLOW_SAVER!r}], stdout=subprocess.PIPE, start_new_session=True)
assert job.stdout.readline() == b"training\\n"
"""
        run_code(start(runtime, first), first.secret, work, keep_kernel=True)
        # Well within the grace period: a stop does not wait once every process has gone.
        stop(runtime, first.ref, timeout=40)
        nodes = runtime.workspace_nodes(workspace)
        assert nodes is None or first.node in nodes
        assert first.node in (runtime.volume_nodes(volume) or [first.node])
        assert runtime.expand_volume(volume, 1)

        second = next_run(identity=Identity(5001, 5001), former_uid=first.identity.uid)
        read_back = """
import contract_sample, pathlib
names = ["notes.txt", ".dotfile", "checkpoint.txt", "volumes/data/kept.txt"]
pathlib.Path("notes.txt").write_text(pathlib.Path("notes.txt").read_text() + "!")
print(contract_sample.ANSWER, *[(pathlib.Path.home() / name).read_text() for name in names])
"""
        url = start(runtime, second)
        assert run_code(url, second.secret, read_back) == "42 notes! settings saved kept\n"
        assert call("GET", url, second.secret, "api/contents/volumes/data/kept.txt").json()["content"] == "kept"
        stop(runtime, second.ref, force=True)

        for _ in range(2):
            runtime.delete_workspace(workspace)
            runtime.delete_volume(volume, mount.source)

        third = next_run()
        wait_for(lambda: _accepts(runtime, third), what="the old workspace to be gone")
        url = start(runtime, third)
        assert call("GET", url, third.secret, "api/contents/notes.txt").status_code == 404
        assert call("GET", url, third.secret, "api/contents/volumes/data").json()["content"] == []


def _page_config(spec, url):
    page = call("GET", url, spec.secret, "lab").text
    return json.loads(re.search(r'id="jupyter-config-data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


def _assert_terminal_prints(spec, url, command, text):
    name = call("POST", url, spec.secret, "api/terminals").json()["name"]
    with connect(url, spec.secret, f"terminals/websocket/{name}") as terminal:
        terminal.send(json.dumps(["stdin", f"{command}\r"]))
        wait_for(lambda: text in terminal.recv(), interval=0)


def _assert_only_its_secret_opens(spec, url):
    answers = [call("GET", url, token, "api/contents") for token in (spec.secret, "mine", "")]
    assert [answer.status_code for answer in answers] == [200, 403, 403]
    assert answers[0].headers.get("Access-Control-Allow-Origin") != "*"
    assert _page_config(spec, url)["token"] == spec.secret


def _assert_what_is_the_persons_works(spec, url):
    def get(path):
        return call("GET", url, spec.secret, path)

    page = _page_config(spec, url)
    assert "mine" in [extension["name"] for extension in page["federated_extensions"]]
    assert page["disabledExtensions"] == ["unwanted"]
    assert get("hello").text == "hello"
    settings = {each["id"]: each["settings"] for each in get("lab/api/settings").json()["settings"]}
    assert settings["@jupyterlab/apputils-extension:themes"] == {"theme": "JupyterLab Dark"}
    assert {"notes.txt", "notes.hidden"} & {each["name"] for each in get("api/contents").json()["content"]} == {
        "notes.txt"
    }
    assert {"mine", "python3"} <= get("api/kernelspecs").json()["kernelspecs"].keys()
    code = "import my_library, os; print(my_library.ANSWER, os.getenv('JUPYTERLAB_DIR'), os.system('$SHELL -c :'))"
    assert run_code(url, spec.secret, code) == "42 /gone 0\n"
    _assert_terminal_prints(spec, url, "echo $JUPYTERLAB_DIR$((6 * 7))", "/gone42")


def _assert_only_work_is_activity(runtime, spec, url):
    def activity():
        return runtime.activity(spec.ref, secret=spec.secret)

    def ask(method, path, **options):
        return call(method, url, spec.secret, path, **options).json()

    for polled_by_an_open_tab in ("kernels", "sessions", "terminals", "contents"):
        ask("GET", f"api/{polled_by_an_open_tab}")
    jupyters_own = ask("GET", "api/status")["last_activity"]
    assert activity() == Activity()
    assert ask("GET", "api/status")["last_activity"] == jupyters_own
    with pytest.raises(Unavailable):
        runtime.activity(spec.ref, secret="not-the-secret")

    began = datetime.now(UTC) - timedelta(seconds=10)
    ask("PUT", "api/contents/notes.txt", json={"type": "file", "format": "text", "content": "edited"})
    assert activity().saved_at > began

    with connect(url, spec.secret, f"terminals/websocket/{ask('POST', 'api/terminals')['name']}") as terminal:
        terminal.send(json.dumps(["stdin", "sleep 600\r"]))
        wait_for(lambda: activity().running_commands == 1, what="the command to show")
        terminal.send(json.dumps(["stdin", "\x03"]))
        wait_for(lambda: not activity().is_busy, what="the prompt")
        # As `top` does, this waits for keys and prints all the while.
        terminal.send(json.dumps(["stdin", "stty -icanon; while echo $((6 * 7))ran; do sleep 0.2; done\r"]))
        wait_for(lambda: "42ran" in terminal.recv(), interval=0)
        watching = activity()
        assert (watching.is_busy, watching.typed_at > began) == (False, True)
        terminal.send(json.dumps(["stdin", "\x03"]))
        wait_for(lambda: activity().moved_bytes == 0, what="the prompt")
        terminal.send(json.dumps(["stdin", "nohup sh -c 'head -c 9000000 /dev/zero; sleep 600' >/dev/null 2>&1 &\r"]))
        wait_for(lambda: activity().moved_bytes > 2**24, what="the transfer in the background to show")

    kernel = ask("POST", "api/kernels")["id"]
    with connect(url, spec.secret, f"api/kernels/{kernel}/channels") as socket:
        header = {"msg_id": "1", "msg_type": "execute_request", "session": "1", "version": "5.3"}
        content = {"code": "import time; time.sleep(600)", "silent": False}
        socket.send(
            json.dumps({"channel": "shell", "header": header, "parent_header": {}, "metadata": {}, "content": content})
        )
        wait_for(lambda: activity().busy_kernels == 1, what="the silent cell to show")
    assert activity().kernel_at > began


def _assert_use_is_measured(runtime, spec):
    def measured():
        return runtime.host_usage([Workload(spec.ref, spec.node)]).runs.get(spec.ref.run_id)

    use = wait_for(measured, interval=1)
    assert 2**20 < use.memory_bytes < 2**30
    assert use.cpu_counter.seconds > 0 if use.cpu_counter else use.cpu_cores >= 0


def _accepts(runtime, spec):
    try:
        runtime.apply(spec)
    except Unavailable:
        return False
    return True
