"""What a person brings to their sessions: variables, SSH keys and images of their own."""
