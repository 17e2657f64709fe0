# A container that crashes at once is never Ready.
. "$E2E/testdata/worker.sh"
timeout $((60 * SLOWDOWN)) kubectl -n "$NS" get pods --watch --field-selector metadata.name=crash \
  -o 'jsonpath={.status.containerStatuses[0].ready}{"\n"}' >seen 2>/dev/null &
watcher=$!
worker crash Always 'exit 1' | apply
await crash '{.status.containerStatuses[0].state.waiting.reason}' CrashLoopBackOff
eventually grep false seen
kill "$watcher"
echo "times ready: $(grep -c true seen || true)"
