"""What an installation has stored, read without any of gShare's code."""

import hashlib
import sqlite3
from contextlib import closing

import psycopg

_PRIMARY_KEYS_ON_SQLITE = """
    SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.pk
"""
_PRIMARY_KEYS_ON_POSTGRESQL = """
    SELECT table_name, column_name FROM information_schema.table_constraints
    JOIN information_schema.key_column_usage USING (constraint_name, table_schema, table_name)
    WHERE constraint_type = 'PRIMARY KEY' AND table_schema = 'public'
"""


def rows(server):
    """By table and primary key."""
    if server.postgres:
        connection, primary_keys = psycopg.connect(server.env["DATABASE_URL"]), _PRIMARY_KEYS_ON_POSTGRESQL
    else:
        [file] = server.data_dir.glob("*.sqlite3")
        connection, primary_keys = sqlite3.connect(file, timeout=30), _PRIMARY_KEYS_ON_SQLITE
    with closing(connection):
        return {table: _table(connection, table, key) for table, key in connection.execute(primary_keys).fetchall()}


def _table(connection, table, key):
    cursor = connection.execute(f'SELECT * FROM "{table}"')
    columns = [column[0] for column in cursor.description]
    return {row[columns.index(key)]: dict(zip(columns, row, strict=True)) for row in cursor}


def losses(before, after):
    """Each table that lost a row, and each `table.column` that lost a value. What was added is no loss."""
    found = set()
    for table, old_rows in before.items():
        for key, old in old_rows.items():
            if (new := after.get(table, {}).get(key)) is None:
                found.add(table)
            else:
                found |= {f"{table}.{column}" for column, value in old.items() if new.get(column, ...) != value}
    return found


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
