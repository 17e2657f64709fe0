# A throttled container shows in the pressure stall information, and huge pages do not count as available memory.
. "$E2E/lab/cgroups.sh"
pod p 'while :; do :; done' '' 'resources: {limits: {cpu: 100m}}'
ready p
get() { kubectl get --raw "/api/v1/nodes/node1/proxy/$1"; }
stalled() {
  get stats/summary | jq --arg ns "$NS" '{node, pod: (.pods[] | select(.podRef.namespace == $ns))}' >summary
  jq -e '.pod.containers[0].cpu.psi.some.total > 0' summary
}
eventually stalled
jq -c '[.node, .pod, .pod.containers[0] | [.cpu, .memory, .io | has("psi")] | all]' summary
series() { get metrics/cadvisor | grep "^container_pressure.*container=\"c\".*namespace=\"$NS\"" >series; }
eventually series
cut -d'{' -f1 series
kibibytes=$(awk '/^MemTotal:/ {total = $2} /^Hugetlb:/ {print total - $2}' /proc/meminfo)
jq ".node.memory | .availableBytes + .workingSetBytes == $kibibytes * 1024" summary
