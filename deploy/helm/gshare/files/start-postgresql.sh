# In place of the image's entrypoint, so that any image with PostgreSQL's programs on PATH will do.
set -eu
if [ ! -d "$PGDATA" ]; then
  # Made beside its place and then moved, so that a crash half-way leaves no database that looks whole.
  draft=$PGDATA.draft
  rm -rf "$draft"
  initdb --pgdata "$draft" --username postgres --encoding UTF8 --locale C.UTF-8 --data-checksums \
    --auth-local trust --auth-host scram-sha-256
  echo "host gshare gshare all scram-sha-256" >>"$draft/pg_hba.conf"
  postgres --single -D "$draft" -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null <<SQL
CREATE ROLE gshare LOGIN PASSWORD '$(printf %s "$PASSWORD" | sed "s/'/''/g")'
CREATE DATABASE gshare OWNER gshare
SQL
  mv "$draft" "$PGDATA"
fi
chmod 0700 "$PGDATA" # Kubernetes opens a volume to its group at each mount, which PostgreSQL refuses.
# SIGTERM would wait for every client to leave, and gShare's pools never do. SIGINT ends them and stops cleanly.
postgres -c 'listen_addresses=*' -c unix_socket_directories=/tmp "$@" &
server=$!
trap 'kill -INT $server; wait $server; exit' TERM INT
wait $server
