# The summary's figures for a container, its pod and the node are those in the kernel's files.
. "$E2E/lab/cgroups.sh"
pod p 'dd if=/dev/zero of=/dev/shm/fill bs=1M count=40; timeout 2 sh -c "while :; do :; done"; echo done; exec sleep 3600' '' \
  'resources: {limits: {memory: 128Mi}}'
eventually eval 'k logs p | grep -x done'
systemctl daemon-reload
systemctl daemon-reexec
stat() { awk -v key="$2" '$1 == key {print $2}' "$1"; }
working_set() { echo $(($(<"$1/memory.current") - $(stat "$1/memory.stat" inactive_file))); }
# near NAME JQ_PATH KERNEL_VALUE TOLERANCE
near() { echo "$1: $(jq --argjson kernel "$3" "($2 - \$kernel | fabs) <= $4" summary)"; }
container=$(scope p) group=$(slice p) root=/sys/fs/cgroup
compare() {
  kubectl get --raw /api/v1/nodes/node1/proxy/stats/summary |
    jq --arg ns "$NS" '{node, pod: (.pods[] | select(.podRef.namespace == $ns))}' >summary
  near "container working set" .pod.containers[0].memory.workingSetBytes "$(working_set "$container")" 1e6
  near "container available" .pod.containers[0].memory.availableBytes $((128 * 1048576 - $(working_set "$container"))) 1e6
  near "container CPU" .pod.containers[0].cpu.usageCoreNanoSeconds "$(stat "$container/cpu.stat" usage_usec)000" 1e7
  near "container swap" .pod.containers[0].swap.swapUsageBytes "$(<"$container/memory.swap.current")" 0
  near "pod working set" .pod.memory.workingSetBytes "$(working_set "$group")" 1e6
  near "pod CPU" .pod.cpu.usageCoreNanoSeconds "$(stat "$group/cpu.stat" usage_usec)000" 1e7
  near "node working set" .node.memory.workingSetBytes \
    $(($(stat $root/memory.stat anon) + $(stat $root/memory.stat file) - $(stat $root/memory.stat inactive_file))) 1e8
  near "node swap" '.node.swap.swapUsageBytes + .node.swap.swapAvailableBytes' $(($(stat /proc/meminfo SwapTotal:) * 1024)) 0
}
# The kubelet's figures may be half a minute old.
settled() { compare >result && ! grep -v true result; }
eventually settled || true
cat result
jq '.pod.containers[0].memory.workingSetBytes > 40 * 1048576' summary
kubectl get node node1 -o json | jq ".status.nodeInfo.swap.capacity == $(stat /proc/meminfo SwapTotal:) * 1024"
