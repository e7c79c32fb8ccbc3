"""How either runtime starts a job's command."""

import re
from dataclasses import dataclass

from apps.runtimes import job_scripts
from apps.runtimes.job_folders import WORKDIR, JobFolders

_FROM_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?:/+|$)")

GAP = "[gShare: some output may be missing here.]\n"

NOT_BEGUN = 125  # As `env` and `docker run` exit when the trouble is not the command's.

_LAUNCHER = """\
exec 2>&1
mark="$HOME/.gshare-last-job-$GSHARE_JOB_ID-$GSHARE_JOB_ATTEMPT"
if [ -f "$mark" ]; then
  echo "gShare: this job had already begun once, so it was not run again."
  exit 125
fi
rm -f "$HOME"/.gshare-last-job* 2>/dev/null
if ! true >"$mark"; then
  echo "gShare: the home folder takes no new file, so this job was not begun. Open the session and make room."
  exit 125
fi
if ! cd "$HOME" || ! cd "$1" 2>/dev/null; then
  echo "gShare: this job's folder, $1, is missing or closed to it."
  exit 125
fi
shift
exec "$@"
"""


@dataclass(frozen=True)
class JobSpec:
    """A command that runs in place of the app."""

    id: str
    attempt: int
    command: tuple[str, ...]  # A program and its arguments, or one script.
    directory: str = ""  # Absolute, or relative to the home folder or, if it has one, to its copy of a project.
    folders: JobFolders | None = None
    sweep_id: str | None = None
    array_index: int | None = None

    def argv_with_folders(self, hub: str) -> list[str]:
        """`hub` is where the run finds its volumes."""
        return self.folders.around(self.argv, hub=hub) if self.folders else self.argv

    @property
    def argv(self) -> list[str]:
        """The command, behind a mark in the workspace that keeps an attempt from beginning twice.

        A pod can begin and vanish between two lookups, and then only the workspace knows. The mark is an empty
        file, which fits on a full disk, since the job may be the one that makes room.
        """
        start = WORKDIR if self.folders and self.folders.project and not _FROM_HOME.match(self.directory) else "."
        directory = (
            self.directory if self.directory.startswith("/") else f"{start}/{_FROM_HOME.sub('', self.directory)}"
        )
        return ["sh", "-c", _LAUNCHER, "sh", directory, *job_scripts.program_for(self.command)]

    @property
    def environment(self) -> dict[str, str]:
        ours = {"GSHARE_JOB_ID": self.id, "GSHARE_JOB_ATTEMPT": str(self.attempt), "PYTHONUNBUFFERED": "1"}
        if self.sweep_id:
            ours |= {"GSHARE_SWEEP_ID": self.sweep_id, "GSHARE_ARRAY_INDEX": str(self.array_index)}
        return ours


@dataclass(frozen=True)
class Output:
    text: str
    cursor: str  # Asks for what comes after `text`.
    has_more: bool = False  # The answer was cut short, so ask again at once.
    is_last: bool = False  # The job has ended, and this reaches the end of what it printed.


def why_exited(exit_code: int) -> str:
    hints = {
        125: " Its log says whether it began at all.",
        126: " That is what a shell answers for a file that it cannot run.",
        127: " That is what a shell answers for a command that it cannot find.",
        137: " It was killed, most likely because it used more memory than its limit.",
        141: " A program wrote to a pipe whose reader had left, as `head` does. To allow that, write `|| true`.",
    }
    return f"The command exited with code {exit_code}.{hints.get(exit_code, '')}"
