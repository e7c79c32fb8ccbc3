"""The socket between a supervisor and its sandbox, which has it as standard input at first.

The sandbox says `HERE` and waits for `GO`. Whatever it says after that may be a person's doing.
"""

HERE = b"here"
GO = b"go"
SETTLED = b"settled"  # Its files name the present data folder.
ANSWERS = b"answers "  # Followed by JupyterLab's port.
MAX_MESSAGE_BYTES = 64
