# gShare's next release: this one, with a migration that waits for a lock which the test holds.
ARG BASE
FROM ${BASE}
USER 0
COPY slow_migration.py /tmp/
RUN cp /tmp/slow_migration.py "$(python3 -c 'import apps.fleet.migrations as m; print(m.__path__[0])')/9999_slow.py"
USER 10001
