"""Bounds on what is collected. docs/lead/collecting.md lists them for readers, with the three that are settings."""

from datetime import timedelta

MAX_FOLDER_LENGTH = 200
MAX_FOLDER_DEPTH = 10
MAX_FILES = 2000  # Of one person. A file server packs this many in one request.
MAX_PATH_BYTES = 500
MAX_LOOKED_AT = 20_000
MAX_NAMED_AS_LEFT_OUT = 200
MAX_COLLECTIONS_PER_GROUP = 500
MAX_AHEAD = timedelta(days=366)
KEEP_TRYING = timedelta(hours=24)
