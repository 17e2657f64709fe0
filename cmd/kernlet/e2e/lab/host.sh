# shellcheck shell=bash
# shellcheck disable=SC2034,SC2086,SC2154 # fixed paths; it shares variables with lab
# The back end whose node is the lab's own namespaces, on the host's kernel. guest.sh has the same functions.

api_ip=$node_ip registry_ip=127.0.0.1
export CGROUP_ROOT=/$cgroup SLOWDOWN=${SLOWDOWN:-1}

install_node() { :; }
install_agent() { :; }

connect_node() {
  # eth0's peer leads nowhere: no packet leaves the lab.
  ip link add eth0 type veth peer name sink0
  ip addr add $node_ip/24 dev eth0
  ip link set eth0 up && ip link set sink0 up
  ip route add default via 10.77.0.254
}

start_node() {
  prepare_kernel
  start_runtime
  set_up_images
}

enter_node() { IN_LAB=$LAB enter_namespaces "$@"; }
enter_outside() { enter "$@"; }

prepare_kernel() {
  local pair key
  # The kubelet rewrites these kernel settings unless they already read as it wants.
  for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    key=${pair%=*}
    [[ -e /proc/sys/$key ]] || continue
    echo "${pair#*=}" >"/run/${key##*/}"
    mount --bind "/run/${key##*/}" "/proc/sys/$key"
  done
  # A user namespace may mount /proc only if some procfs is in view that nothing covers.
  mkdir /run/proc && mount -t proc proc /run/proc
  if [[ -e /sys/fs/cgroup/cgroup.procs ]]; then
    mkdir -p "/sys/fs/cgroup/$cgroup"
  else
    for key in /sys/fs/cgroup/*/cgroup.procs; do mkdir -p "${key%/*}/$cgroup"; done
  fi
  for key in /sys/fs/cgroup/cpuset/cpuset.{cpus,mems}; do
    [[ -e $key ]] && cat "$key" >"${key%/*}/$cgroup/${key##*/}"
  done
  return 0
}

start_runtime() {
  mkdir -p "$dir/net.d"
  cp "$here/cni.conflist" "$dir/net.d/10-lab.conflist"
  sed "s|@DIR@|$dir|" "$here/containerd.toml" >"$dir/containerd.toml"
  [[ ! -x $tools/bin/runc-userns ]] || cat >>"$dir/containerd.toml" <<TOML

[plugins."io.containerd.cri.v1.runtime".containerd]
default_runtime_name = "${RUNTIME_HANDLER:-runc}"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.userns]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "$tools/bin/runc-userns" }
TOML
  daemon containerd containerd --config "$dir/containerd.toml"
}

agent_pid() { [[ -s /run/agent.pid ]] && kill -0 "$(cat /run/agent.pid)" 2>/dev/null && cat /run/agent.pid; }
stop_agent() { kill -TERM "$(agent_pid)"; }

start_agent() {
  local command=("$(cat "$dir/bin")/kernlet" run --config /etc/kubernetes/kernlet.hcl)
  if [[ $1 != kernlet ]]; then
    # More flags come from the file that kubeadm's unit reads in the guest.
    # shellcheck source=/dev/null
    [[ ! -e /var/lib/kubelet/kubeadm-flags.env ]] || . /var/lib/kubelet/kubeadm-flags.env
    # shellcheck disable=SC2206 # a list of flags
    command=(kubelet --config /etc/kubernetes/kubelet.yaml --kubeconfig /etc/kubernetes/kubelet.conf ${KUBELET_KUBEADM_ARGS:-})
  fi
  # shellcheck disable=SC2016
  daemon agent sh -c 'echo $$ >/run/agent.pid; exec "$@"' sh "${command[@]}"
}

# twin starts a second containerd that no agent watches, for measuring the runtime alone.
twin() {
  sed -e "s|@DIR@/containerd|$dir/twin|" -e "s|@DIR@|$dir|" "$here/containerd.toml" >"$dir/twin.toml"
  printf '[plugins."io.containerd.nri.v1.nri"]\nsocket_path = "/run/twin/nri.sock"\n' >>"$dir/twin.toml"
  export CONTAINERD_ADDRESS=/run/twin/containerd.sock
  daemon twin containerd --config "$dir/twin.toml" --state /run/twin --address $CONTAINERD_ADDRESS
  import_images
}

# link bridges the loose ends of two labs' eth0.
link() {
  local other
  other=$(dir=${dir%/*}/$1 init_pid)
  nsenter -t "$other" -n sh -ec "ip link set sink0 down; ip link set sink0 name sink1; ip link set sink1 netns $(init_pid)"
  # shellcheck disable=SC2016
  enter sh -ec 'ip link add lan type bridge; for end in sink0 sink1; do ip link set $end master lan up; done; ip link set lan up'
}
