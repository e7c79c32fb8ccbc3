"""The manual's examples, read off its pages. docs/develop/testing.md has the rules for writing one."""

import re
import shlex
import textwrap
from dataclasses import dataclass

from tests.support.server import CHECKOUT

DOCS = CHECKOUT / "docs"
_BLOCK = re.compile(
    r"^(?: *<!-- (?P<mark>not run|typed|given): (?P<note>.+) -->\n)?"
    r' *```(?P<language>\w*)(?: title="(?P<title>.+)")?\n(?P<text>(?s:.*?))^ *```$',
    re.MULTILINE,
)
# These are about something other than a demo. Their commands of gShare's are still checked against its parsers.
OTHER_PAGES = {
    r"develop/.*": "the checkout",
    r"operate/(install|one-server|sandbox)\.md|reference/settings\.md": "setting a machine up",
    r"operate/(clusters|connecting|monitoring|node-programs|several-servers)\.md": "a cluster",
}
_SETTINGS = re.compile(r"""(?:GSHARE_\w+=(?:"[^"]*"|\S*)\n)+""")
_OTHER_PROGRAM = re.compile(r"(?:^|[;|&(]) *(?:docker|git clone|helm|kubectl|make|pipx|promtool|sudo) ", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    language: str
    text: str
    title: str | None
    mark: str | None
    note: str | None

    def __str__(self):
        return f"docs/{self.page}:{self.line}"

    @property
    def runs(self):
        is_code = self.language in ("sh", "python") and not self.title and not _SETTINGS.fullmatch(self.text)
        is_elsewhere = any(re.fullmatch(pattern, self.page) for pattern in OTHER_PAGES)
        return is_code and not (self.mark == "not run" or is_elsewhere or _OTHER_PROGRAM.search(self.text))

    def commands(self, program):
        """The arguments of each call of the program, as far as they can be read without running a shell."""
        text = re.sub(r"\s# .*", "", self.text.replace("\\\n", " "))
        text = re.sub(r"\$\((?!gsharectl |gshare )[^()]*\)", "$VALUE", text)
        for call in re.finditer(rf"(?:^|[;|&(]|\bdo|\bsudo|\b[A-Z_]+=\S+) *{program} ", text, re.MULTILINE):
            words = shlex.shlex(_to_the_end_of_the_command(text[call.end() :]), posix=True)
            words.whitespace_split = True
            yield list(words)


def _to_the_end_of_the_command(text):
    return re.match(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|(?! \d>)[^'"\n;|&<>)])*""", text)[0]


def examples():
    """By page, in their order."""
    pages = {}
    for path in sorted(DOCS.rglob("*.md")):
        page, text = str(path.relative_to(DOCS)), path.read_text()
        for block in _BLOCK.finditer(text):
            line = text.count("\n", 0, block.start("text"))
            fields = block.groupdict() | {"text": textwrap.dedent(block["text"])}
            pages.setdefault(page, []).append(Example(page, line, **fields))
    return pages


def script_of(page):
    """One bash script. Blocks of Python that follow each other are one program, as in a notebook."""
    parts, python = [], []
    for example in page:
        if example.title:
            parts.append(f"printf %s {shlex.quote(example.text)} > {shlex.quote(example.title)}")
        elif example.runs and example.language == "python":
            python.append(f"print({f'## {example}'!r}, flush=True)\n{example.text}")
        elif example.runs:
            parts += _as_program(python) + ([example.note] if example.mark == "given" else [])
            typed = f' <<< "{example.note}"' if example.mark == "typed" else ""
            parts.append(f"echo '## {example}'\n{{\n{example.text}}}{typed}")
            python = []
    return "\n".join([*parts, *_as_program(python)])


def _as_program(blocks):
    return [f"python -c {shlex.quote(''.join(blocks))}"] if blocks else []
