"""Bounds on input. docs/use/files.md lists them for readers."""

MAX_VOLUME_GIB = 100 * 1024
MAX_VOLUMES_PER_HOLDER = 100  # Of a person, or a group. Deleted ones count until they are erased.
MAX_VOLUMES_PER_SESSION = 16
MAX_PEOPLE_AT_ONCE = 500
MAX_GROUPS_AT_ONCE = 200
MAX_EXTRA_GIDS = 32
MAX_POSIX_ID = 2**31 - 1  # Kubernetes' own limit.
