"""How either runtime makes ~/volumes/<folder> lead to a volume, before anything of the person's runs."""

from apps.runtimes.job_folders import OWN_FOLDERS
from apps.runtimes.protocol import WorkloadSpec

MAX_NOTICE_LENGTH = 4096  # As much as Kubernetes keeps of a container's last words.

# In the shell, since a job's image may have nothing else. It runs in the home folder, and prints for its owner.
_SCRIPT = """\
hub=$1 earlier_hubs=$2 status_if_stuck=$3
shift 3
is_there() { [ -e "$1" ] || [ -L "$1" ]; }
link() {
  within=${1#volumes}
  if [ -L "$1" ]; then
    case $(readlink "$1") in
      "$hub$within") return 0 ;;
      $earlier_hubs"$within") why=$(rm "$1" 2>&1) || return ;;
    esac
  fi
  if is_there "$1"; then
    aside=$1.moved-aside number=1
    while is_there "$aside"; do
      number=$((number + 1))
      aside=$1.moved-aside-$number
    done
    why=$(mv "$1" "$aside" 2>&1) || return
    echo "What lay at ~/$1 was in the workspace, and in no volume. It is now at ~/$aside."
  fi
  why=$(ln -s "$hub$within" "$1" 2>&1)
}
give_up() {
  echo "~/$1 could not be set up: ${why##*: }. Open the session with no volume ticked, and put that right."
  exit "$status_if_stuck"
}
if [ -d volumes ] && [ ! -L volumes ] && [ -w volumes ] && [ -x volumes ]; then
  for folder; do link "volumes/$folder" || give_up "volumes/$folder"; done
else
  link volumes || give_up volumes
fi
"""


def command(spec: WorkloadSpec, *, hub: str, earlier_hubs: str) -> list[str]:
    """Link ~/volumes to `hub`, where the volumes are or, if that is a folder of the person's, each name in it.

    The name of a volume that is not mounted then leads nowhere, so that writing there fails. Links that match the
    pattern `earlier_hubs` are gShare's own, and are replaced. Empty if there is nothing to link.
    """
    ticked = [mount.folder for mount in spec.volumes if mount.folder not in OWN_FOLDERS]
    folders = [*ticked, *spec.closed_folders]
    # A session without volumes starts in any case, or nobody could go in and clear the way.
    status_if_stuck = "1" if spec.volumes or spec.job else "0"
    return ["sh", "-c", _SCRIPT, "sh", hub, earlier_hubs, status_if_stuck, *folders] if folders else []


def notice_from(printed: str) -> str:
    """The script runs in a person's own image, so nothing about its output is taken for granted."""
    return " ".join(printed.replace("\0", "").split())[:MAX_NOTICE_LENGTH]
