# Running out of memory kills the whole container, or with singleProcessOOMKill only the largest process.
. "$E2E/lab/cgroups.sh"
hog() {
  pod "$1" 'until test -e /tmp/go; do sleep 1; done; dd if=/dev/zero of=/dev/null bs=64M count=1 & wait $!; echo "outlived exit $?"; exec sleep 3600' \
    'restartPolicy: Never' 'resources: {limits: {memory: 24Mi}}'
  ready "$1"
  systemctl daemon-reload
  systemctl daemon-reexec
  echo "$1: $(show "$(scope "$1")" memory.oom.group memory.swap.max)"
  k exec "$1" -- touch /tmp/go || true # it may be killed too
}
hog group
finished group Failed
field group '{.status.containerStatuses[0].state.terminated.reason} {.status.containerStatuses[0].state.terminated.exitCode}{"\n"}'
echo "its log: $(k logs group)"

configure 'pods { single_process_oom_kill = true }' 'singleProcessOOMKill: true'
hog single
eventually eval 'k logs single | grep outlived'
k logs single | grep outlived
grep -E '^oom_(group_)?kill ' "$(scope single)/memory.events"
field single '{.status.phase}{"\n"}'
