"""Bounds on input. docs/lead/templates.md lists them for readers."""

MAX_TEMPLATES = 100  # Of a group, and of one person in it.
MAX_SETUP_LENGTH = 8000
MAX_STARTER_FILES = 2000
MAX_STARTER_BYTES = 64 * 2**20  # Every session gets a copy. What is larger belongs in a volume.
MAX_GIT_URL_LENGTH = 1000
MAX_UPLOAD_BYTES = 32 * 2**20  # In one form.
