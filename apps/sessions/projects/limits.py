"""Bounds on input. docs/use/projects.md lists them for readers, and gsharectl knows the first three."""

from datetime import timedelta

MAX_PROJECT_BYTES = 256 * 2**20
MAX_PROJECT_FILES = 20_000
PIECE_BYTES = 256 * 1024
MAX_LISTING_BYTES = 16 * 2**20  # It is read whole, and a backup keeps it in one frame.
MAX_PIECES_AT_ONCE = 2000
MAX_PROJECTS_PER_PERSON = 1000
MAX_SETUP_INPUTS = 100
SETUP_TIME_LIMIT = timedelta(hours=2)  # Or that of the job that it runs for, if longer.
MOST_LEFT_WORKSPACES = 32  # For one person, of sweeps' jobs. No quota counts them.

KEEP_UNUSED = timedelta(days=14)  # A project, a setup or a whole cache.
MOST_UNUSED_IN_A_CACHE = 5  # Of each kind: projects, setups and other jobs' outputs.
