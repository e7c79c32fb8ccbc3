"""The account that people have in a run."""

from apps.runtimes.relay_script import SSH_USER

USER = SSH_USER
