"""A session's files: its workspace, the volumes that it mounts, and how full they are."""
