"""What either runtime puts around a job's command: its copy of a project, its setup's environment and its outputs.

All of it is in the shell, since a job's image need not have Python.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

# Where a run has the volumes that gShare mounts unasked. No folder of a volume that a person ticks looks like these.
CACHE_FOLDER, OUTPUTS_FOLDER = "gshare.job-cache", "gshare.job-outputs"
OWN_FOLDERS = (CACHE_FOLDER, OUTPUTS_FOLDER)
# In the home folder. The same for a setup and its jobs, so that `pip install -e .` leads to each job's own copy.
WORKDIR = "gshare-workdir"
NOT_ALL_KEPT = 74  # EX_IOERR. Some of what the command wrote is only in its workspace.

# A virtual environment that borrows the image's packages, so that a setup installs only what is missing.
_MAKE_ENVIRONMENT = """\
import os, pathlib, site, subprocess, sys
env, version = pathlib.Path(sys.argv[1]), "%d.%d" % sys.version_info[:2]
subprocess.check_call([os.path.realpath(sys.executable), "-Im", "venv", "--without-pip", "--system-site-packages", env])
if sys.prefix.startswith(os.environ["HOME"] + "/"):  # The local runtime's, which borrows too and goes with this run.
    lent = [path.read_text() for path in pathlib.Path(site.getsitepackages()[0]).glob("gshare-*.pth")]
else:
    lent = ["import site; site.addsitedir(%r)" % each for each in site.getsitepackages() if os.path.isdir(each)]
(env / "lib" / ("python" + version) / "site-packages" / "gshare-image.pth").write_text("\\n".join(lent) + "\\n")
python = [env / "bin" / "python", "-I"]
if subprocess.call([*python, "-c", "import pip"], stderr=subprocess.DEVNULL):
    subprocess.call([*python, "-m", "ensurepip"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
for name in ("pip", "pip3", "pip" + version):  # The image's own would install in the image.
    (env / "bin" / name).write_text('#!/bin/sh\\nexec "$(dirname "$0")/python" -m pip "$@"\\n')
    (env / "bin" / name).chmod(0o755)
"""

_SCRIPT = f"""\
exec 2>&1
project=$1 sent=$2 before_sent=$3 setup=$4 make_environment=$5 output=$6 inputs=$7 may_begin_again=$8
shift 8
work=$HOME/{WORKDIR} marks=$HOME/.{WORKDIR} is_stopped=
trap 'is_stopped=1' TERM
give_up() {{ echo "gShare: $1"; exit 125; }}
erase() {{ rm -rf "$@" 2>/dev/null || {{ chmod -R u+rwx "$@" 2>/dev/null; rm -rf "$@"; }}; }}
unpack() {{
  mkdir "$marks" "$work" && tar -xf "$project" -C "$work" || return
  if [ -d "$setup/project" ] && [ "$setup" ]; then cp -Rsf "$setup/project/." "$work/" || return; fi
  TZ=UTC0 touch -t "$sent" "$marks/sent" && TZ=UTC0 touch -t "$before_sent" "$marks/before-sent" &&
    touch "$marks/${{project##*/}}" "$marks/$GSHARE_JOB_ID"
}}
is_its_own_copy() {{ [ -f "$marks/$GSHARE_JOB_ID" ] && [ -f "$marks/${{project##*/}}" ] && [ -d "$work" ]; }}
keep_what_was_written() {{
  to=$1
  shift
  mkdir -p "$to" && cd "$work" && find . -name __pycache__ -prune -o \\( "$@" \\
    -type f \\( -newer "$marks/sent" -o ! -newer "$marks/before-sent" \\) -o -type l -newer "$marks/$GSHARE_JOB_ID" \\
    \\) -exec sh -c 'cp -RPpfu --parents "$@" "$0"' "$to" {{}} +
}}

if [ "$output" ]; then
  mkdir -p "$output" || give_up "this job's folder for outputs could not be made. Make room in its volume."
  export GSHARE_OUTPUT="$output"
fi
if [ "$inputs" ]; then export GSHARE_INPUT="${{inputs%%:*}}" GSHARE_INPUTS="$inputs"; fi
if [ "$make_environment" ]; then
  erase "$setup" && mkdir -p "$setup/env/bin" || give_up "there is no room for what the setup makes."
  export PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
fi
if [ "$setup" ]; then
  setup=$(cd "$setup" && pwd -P) || give_up "what the setup made is gone. Change its command, so that it runs again."
  if [ "$make_environment" ] && command -v python3 >/dev/null && ! python3 -I -c "$make_environment" "$setup/env"; then
    give_up "the image's Python could not make a virtual environment."
  fi
  if [ -L "$setup/env/bin/python" ]; then
    [ -x "$setup/env/bin/python" ] ||
      give_up "the image no longer has the Python that the setup ran with. Change its command, so that it runs again."
    export VIRTUAL_ENV="$setup/env" PYTHONUSERBASE="$setup/env"
  fi
  export GSHARE_SETUP="$setup/env" PATH="$setup/env/bin:$PATH" CONDA_ENVS_PATH="$setup/conda"
  export XDG_CACHE_HOME="$setup/cache" XDG_DATA_HOME="$setup/share"
fi
if [ "$project" ] && ! is_its_own_copy; then
  for program in tar find cp; do
    command -v $program >/dev/null || give_up "the image has no $program, which a job with a project needs."
  done
  if [ -e "$work" ] || [ -L "$work" ]; then
    aside={WORKDIR}.before-$GSHARE_JOB_ID-$GSHARE_JOB_ATTEMPT
    mv "$work" "$HOME/$aside" || give_up "~/{WORKDIR} is in the way."
    echo "gShare: what lay at ~/{WORKDIR} is now at ~/$aside."
  fi
  erase "$marks"
  unpack || {{ erase "$work" "$marks"; give_up "the project could not be unpacked in the workspace."; }}
fi

status=143
if [ ! "$is_stopped" ]; then "$@"; status=$?; fi

if [ "$make_environment" ]; then
  [ $status = 0 ] || {{ erase "$setup"; exit $status; }}
  if [ "$project" ]; then
    keep_what_was_written "$setup/project" -type d -empty ! -name . -o || give_up "what the setup made was not kept."
    find "$setup/project" -type f -exec chmod a-w {{}} +
  fi
  chmod -R a-w "$setup/env"
elif [ "$project" ] && [ -d "$work" ]; then
  if ! keep_what_was_written "$output"; then
    echo "gShare: not all that this job wrote in ~/{WORKDIR} could be copied to its outputs."
    [ $status = 0 ] || echo "gShare: the command itself exited with code $status."
    status={NOT_ALL_KEPT}
  elif [ ! "$is_stopped" ] || [ ! "$may_begin_again" ]; then
    cd "$HOME" && erase "$work" "$marks"
  fi
fi
exit $status
"""


@dataclass(frozen=True)
class JobFolders:
    """Each path begins with the folder of one of the run's volumes, and is empty if the job has no such thing."""

    project: str = ""  # A tar archive.
    sent_at: datetime | None = None  # The time of every file in it, in whole seconds. Any other time is the job's.
    setup: str = ""
    is_setup: bool = False  # The job fills that folder, where others only use it.
    output: str = ""
    inputs: tuple[str, ...] = ()  # The outputs of what it waited for.
    may_begin_again: bool = False  # If it is stopped, its copy of the project stays for its next attempt.

    def around(self, program: list[str], *, hub: str) -> list[str]:
        """`hub` is where the run finds its volumes."""

        def whole(path: str) -> str:
            return path and f"{hub}/{path}"

        sent_at = self.sent_at or datetime(2000, 1, 1, tzinfo=UTC)
        times = [f"{moment.astimezone(UTC):%Y%m%d%H%M.%S}" for moment in (sent_at, sent_at - timedelta(seconds=1))]
        return [
            *("sh", "-c", _SCRIPT, "sh", whole(self.project), *times),
            *(whole(self.setup), _MAKE_ENVIRONMENT if self.is_setup else ""),
            *(whole(self.output), ":".join(map(whole, self.inputs)), "yes" if self.may_begin_again else ""),
            *program,
        ]
