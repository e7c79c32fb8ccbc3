import re

import pytest

from tests.support.server import CHECKOUT


@pytest.mark.quick
@pytest.mark.embedded
def test_one_command_makes_every_picture_that_is_shown_and_no_other():
    pages = [CHECKOUT / "README.md", *(CHECKOUT / "docs").rglob("*.md")]
    image = re.compile(r"""(?:!\[[^]]*\]\(|<img [^>]*src=")([^)" ]+)""")
    shown = {(page.parent / path).resolve() for page in pages for path in image.findall(page.read_text("utf-8"))}
    names = re.findall(r'photograph\(\w+, "([\w-]+)"', (CHECKOUT / "tests/browser/pictures.py").read_text("utf-8"))
    folder = (CHECKOUT / "docs/images").resolve()

    assert shown == {folder / f"{name}.png" for name in names} == set(folder.iterdir())
