"""How a pod stops itself at its time limit, so that the limit holds while gShare is down.

The limit is a file from the run's secret. `activeDeadlineSeconds` would not do: it can never be raised.
"""

from apps.runtimes.kubernetes.session_files import FOLDER

KEY = "time-limit"  # In the secret, and in FOLDER.
REACHED = "time limit reached"  # The container's termination message. The supervisor has a copy of both.
# A kubelet can take this long to show a pod a changed secret, and a limit may be raised at the last moment.
KUBELET_SYNC_SECONDS = 90

# The supervisor's part, for a job whose image has no Python.
WATCH_IN_SHELL = f"""\
(
  read -r began _ </proc/uptime
  until read -r now _ </proc/uptime && read -r limit <{FOLDER}/{KEY} && [ -n "$limit" ] &&
    [ $((${{now%.*}} - ${{began%.*}})) -ge "$limit" ]; do sleep 1 || exit; done
  printf '{REACHED}' >/dev/termination-log
  kill -TERM 1
) 2>/dev/null &
"""


def file_text(seconds: int | None) -> str:
    return "\n" if seconds is None else f"{seconds + KUBELET_SYNC_SECONDS}\n"
