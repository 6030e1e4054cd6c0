#!/bin/sh
# Makes the default namespace and waits until it is served. The server's port opens before it takes requests.
set -eu

ready() {
  temporal operator namespace describe --namespace default >/dev/null 2>&1 ||
    temporal operator namespace create --namespace default --retention 3650d || return
  temporal workflow count --namespace default
}

for _ in $(seq 60); do
  if ready; then exit 0; fi
  sleep 2
done
echo "Temporal at $TEMPORAL_ADDRESS did not serve the default namespace. See: docker compose logs temporal" >&2
exit 1
