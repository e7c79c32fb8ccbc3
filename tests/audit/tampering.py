from django.db import connection


def as_the_databases_owner():
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET LOCAL session_replication_role = replica")  # No triggers.
