"""Teaching a class: starting its sessions, seeing how each student fares, raised hands and messages."""
