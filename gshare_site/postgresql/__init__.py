"""Django's PostgreSQL backend, made to give up at once on a server that is away."""
