"""What someone who comes from Slurm types on the first day."""

import pytest

from apps.sessions.models import Sweep
from gsharectl import Client, Failure
from gsharectl.errors import Exit
from gsharectl.workdir import scanning

pytestmark = pytest.mark.embedded


def test_a_command_without_its_dashes_is_shown_with_them(anonymous):
    assert "-- python train.py --lr 1`" in anonymous("run --gpu 1 python train.py --lr 1").err
    assert "See `gsharectl run --help`" in anonymous("run --gres=gpu:1 -- true").err


def test_a_setting_that_no_shell_would_replace_is_refused(ctl):
    for word in ("$lr", "--lr=${lr}", "$GSHARE_OUTPUT/model.pt"):
        result = ctl(f"run --grid lr=1,2 -- python train.py '{word}'")
        assert (result.status, f"'python train.py {word}'" in result.err) == (Exit.USAGE, True)
    assert not Sweep.objects.exists()

    for command in ("sh -ec '$lr'", "echo '$lrs'", "'echo $lr'"):
        assert ctl(f"run --grid lr=1 -- {command}").status == 0


def test_a_retry_sends_the_edited_folder_only_when_asked_and_says_so(ctl, tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    (folder := tmp_path / "thesis").mkdir()
    (folder / "train.py").write_text("1 / 0")
    sent = ctl(
        f"run --name lr --gpu 2 --array 1 --after-any {ctl('run -- true').out} --workdir {folder} --json -- true"
    )
    (folder / "train.py").write_text("1")

    ctl("cancel lr")
    assert "give --workdir" in ctl("retry lr --cancelled").err
    assert ctl("show lr --json").json["project"] == sent.json["project"]

    ctl("cancel lr")
    assert ctl(f"retry lr --cancelled --workdir {folder} --json").json["project"] != sent.json["project"]


def test_a_job_without_outputs_is_not_called_unknown(ctl, world):
    ctl("start thesis")
    world.settle()
    ctl("pause thesis")
    assert "Wait until it is paused." in ctl("run --in thesis -- true").err
    world.settle()
    job = ctl("run --in thesis --name report --json -- true").json

    assert f"report has no outputs, or none yet. Its workspace is {job['session']}:" in ctl("ls report:").err
    with pytest.raises(Failure, match="has no outputs"):
        Client().files.download(job)


def test_an_ignored_folder_can_be_brought_back_empty(home, tmp_path):
    (tmp_path / "thesis/checkpoints").mkdir(parents=True)
    (tmp_path / "thesis/checkpoints/model.pt").touch()
    (tmp_path / "thesis/.gitignore").write_text("checkpoints/\n")
    (tmp_path / "thesis/.gshareignore").write_text("!checkpoints/\ncheckpoints/*\n")

    assert set(scanning.scan(tmp_path / "thesis")) == {".gitignore", ".gshareignore", "checkpoints"}
