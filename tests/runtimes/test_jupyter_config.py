import pytest

from apps.runtimes.jupyter_script import assignments

pytestmark = pytest.mark.quick

OPTION = ("ContentsManager", "allow_hidden", True)


@pytest.mark.parametrize(
    ("name", "text", "found", "is_reported"),
    [
        ("config.json", '\ufeff{"ContentsManager": {"allow_hidden": true}}\r\n', [OPTION], False),
        ("config.py", "\ufeffc.ContentsManager.allow_hidden = True\r\n", [OPTION], False),
        ("config.json", "{ }\n", [], False),
        ("config.json", '{"ContentsManager": {"allow_hidden": true,}}', [], True),
        ("config.py", "c.ContentsManager.allow_hidden = ", [], True),
    ],
)
def test_file_is_read_as_editors_save_it_or_else_named_in_the_log(tmp_path, capfd, name, text, found, is_reported):
    (path := tmp_path / name).write_bytes(text.encode())

    assert list(assignments(path)) == found
    assert (f"ignores {path}" in "".join(capfd.readouterr())) is is_reported
