# The steps of settings_test.go.
. "$E2E/lab/cgroups.sh"

stay='trap exit TERM; sleep 9999 & wait'

share_swap() {
  configure 'pods { swap = "limited" }' 'memorySwap: {swapBehavior: LimitedSwap}'
  pod burstable "$stay" '' 'resources: {requests: {memory: 256Mi}}'
  pod fixed "$stay" '' 'resources: {limits: {memory: 32Mi}}'
  pod best-effort "$stay"
  for name in burstable fixed best-effort; do ready $name; done
  systemctl daemon-reload
  share=$(awk '/^MemTotal/ {memory = $2} /^SwapTotal/ {printf "%d", 256 * 2^20 * $2 / memory / 4096}' /proc/meminfo)
  (($(<"$(scope burstable)/memory.swap.max") == share * 4096 && share > 0)) && echo "burstable: its share"
  for name in fixed best-effort; do echo "$name: $(<"$(scope $name)/memory.swap.max")"; done
  k delete pods --all >/dev/null
}

query_logs() {
  sed -i 's/^server {/& \n  system_log_query = true/' "$CONFIG"
  sed -i 's/^featureGates: {/&NodeLogQuery: true, /' /etc/kubernetes/kubelet.yaml
  configure '' 'enableSystemLogQuery: true'
  systemd-run --quiet --wait --unit=chatty sh -c 'echo word one; echo word two; echo word three; sleep 2'
  echo from a file >/var/log/plain.log
  ask() { kubectl get --raw "/api/v1/nodes/node1/proxy/logs/?$1"; }
  ask 'query=chatty&pattern=:?word%20t' | grep -o 'sh.*: word .*' | cut -d' ' -f3 | sort -r
  ask query=plain
  ask query=absent | grep .
}

reserve() {
  cp "$CONFIG" /etc/kubernetes/kubelet.yaml .
  systemctl start kube.slice
  sed -i 's|^node {|& \n  kube_reserved = { cpu = "500m", memory = "400Mi", pid = "600" }\
  kube_reserved_cgroup = "/kube"\n  enforce_kube_reserved = "all"\n  qos_reserved = { memory = "50%" }|' "$CONFIG"
  sed -i 's/^featureGates: {/&QOSReserved: true, /' /etc/kubernetes/kubelet.yaml
  configure '' 'kubeReserved: {cpu: 500m, memory: 400Mi, pid: "600"}
kubeReservedCgroup: /kube
enforceNodeAllocatable: [pods, kube-reserved]
qosReserved: {memory: 50%}'
  pod guaranteed "$stay" '' 'resources: {limits: {cpu: 100m, memory: 200Mi}}'
  pod burstable "$stay" '' 'resources: {requests: {memory: 100Mi}}'
  for name in guaranteed burstable; do ready $name; done
  all=/sys/fs/cgroup/kubepods.slice
  kept_from() { echo $((($(<$all/memory.max) - $(<"$all/kubepods-$1.slice/memory.max")) / 1048576))Mi; }
  eventually eval '[[ $(kept_from besteffort) == 150Mi ]]'
  limits() {
    echo "kube.slice: $(show /sys/fs/cgroup/kube.slice cpu.weight memory.max pids.max)"
    echo "kept from burstable: $(kept_from burstable), from besteffort: $(kept_from besteffort)"
  }
  limits | tee before
  for verb in daemon-reload daemon-reexec; do
    systemctl $verb
    limits | diff before - && echo "the same after $verb"
  done
  k delete pods --all >/dev/null
  cp kernlet.hcl kubelet.yaml /etc/kubernetes/
  configure '' ''
}

place() {
  # The kubelet cannot change its policies while these exist.
  [[ ! -e /var/lib/kubelet/cpu_manager_state ]] || { lab agent stop; rm /var/lib/kubelet/{cpu,memory}_manager_state; }
  echo 'cpuManagerPolicy: static
reservedSystemCPUs: "0"
memoryManagerPolicy: Static
reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]
topologyManagerPolicy: single-numa-node' >>/etc/kubernetes/kubelet.yaml
  kernlet migrate --config /etc/kubernetes/kubelet.yaml 2>/dev/null | sed -n '/^plugin "placement"/,/^}/p' >>"$CONFIG"
  restart() { { ! lab agent pid || lab agent stop; } >/dev/null && lab agent start; }
  restart
  systemd-run --quiet --unit=widgets --property=Restart=always "$(readlink -f "$1")"
  eventually eval 'kubectl get node node1 -o "jsonpath={.status.allocatable}" | grep "widget.:.3"'

  on() { echo "cpus=$(<"$(scope "$1")/cpuset.cpus.effective") mems=$(<"$(scope "$1")/cpuset.mems.effective")"; }
  quotas() { cut -d' ' -f1 "$(scope "$1")/cpu.max" "$(slice "$1")/cpu.max" | xargs; }
  limits() { echo "resources: {limits: {cpu: $1, memory: 32Mi${2:+, $2}}}"; }
  admitted() { pod "$1" "$stay" "${3:-}" "$2"; ready "$1"; echo "$1: $(on "$1") $(quotas "$1")"; }
  refused() { pod "$1" "$stay" '' "$2"; finished "$1" Failed; echo "$1: $(field "$1" '{.status.reason}')"; }
  shared_is() { eventually eval "[[ \$(on shared) == 'cpus=$1 '* ]]"; echo "shared: $(on shared)"; }
  remove() { k delete pod "$@" >/dev/null; }

  pod shared "$stay"; ready shared
  shared_is 0-3
  admitted first "$(limits 1)"
  refused far-from-its-device "$(limits 1 'example.com/widget: 1')"
  admitted second "$(limits 1)"
  shared_is 0,3
  remove first
  refused split "$(limits 2)"
  remove second
  admitted with-init "$(limits 2)" "initContainers: [{name: i, image: $IMAGE, command: ['true'], $(limits 2)}]"
  admitted near-its-device "$(limits 1 'example.com/widget: 1')"
  restart
  systemctl daemon-reload
  eventually k exec with-init -- true
  echo "after a restart and a reload: $(on with-init)"
  remove with-init near-its-device
  # The kubelet frees CPUs only when it next admits a pod.
  pod last true 'restartPolicy: Never'; finished last
  shared_is 0-3
}

prepare_for_fleets() {
  lab agent stop
  mkdir -p /opt/fleet
  ln -s /usr/local/bin/kernlet /opt/fleet/kubelet
  systemctl start kube.slice
}

# run_fleet STEM replaces only what ties the fleet to its own cluster: credentials, sockets and the node's name.
run_fleet() {
  local name=${1##*/} flags
  # Only OpenShift's API server lets a node name its role.
  mapfile -t flags < <(sed '1d; s|node-role.kubernetes.io/worker,||' "$1.flags")
  [[ ! -e $1.yaml ]] || flags+=("--config=$1.yaml")
  systemctl stop fleet 2>/dev/null || true
  pkill -x kubelet && eventually eval '! pgrep -x kubelet'
  systemd-run --quiet --collect --unit=fleet --property="StandardOutput=append:$LOGS/agent.log" /opt/fleet/kubelet "${flags[@]}" \
    --kubeconfig=/etc/kubernetes/kubelet.conf --client-ca-file=/etc/kubernetes/pki/ca.crt --hostname-override=node1 \
    --container-runtime-endpoint=unix:///run/containerd/containerd.sock --resolv-conf=/etc/kubernetes/resolv.conf \
    --rotate-certificates=false --bootstrap-kubeconfig=
  pod "$name" "$stay" 'nodeName: node1' "resources: {limits: {cpu: $([[ $name == telco ]] && echo 1 || echo 500m), memory: 32Mi}}"
  ready "$name"
  kubectl wait --for=condition=Ready --timeout=$((60 * SLOWDOWN))s node/node1 >/dev/null
  echo "a pod runs"
  case $name in
  gke) echo "somaxconn=$(nsenter -n -t "$(sed -n 1p "$(scope gke)/cgroup.procs")" cat /proc/sys/net/core/somaxconn)" ;;
  kubespray)
    echo "kube.slice: $(show /sys/fs/cgroup/kube.slice memory.max)"
    echo "system.slice: $(show /sys/fs/cgroup/system.slice memory.max pids.max)"
    echo "agent: $(<"/proc/$(pgrep -x kubelet)/cgroup")"
    systemctl set-property --runtime system.slice MemoryMax=infinity TasksMax=infinity
    ;;
  telco)
    eventually grep '^[1-9]' /sys/fs/cgroup/kubepods.slice/memory.min
    systemctl daemon-reload
    echo "cpus=$(<"$(scope telco)/cpuset.cpus.effective")"
    echo "container: $(show "$(scope telco)" memory.min)"
    echo "all pods: $(show /sys/fs/cgroup/kubepods.slice memory.min)"
    ;;
  esac
  k delete pod "$name" >/dev/null
}
