# What the harness does before and after a test on the shared node.

configs=(kernlet.hcl kubelet.yaml)

save_node() { cp "${configs[@]/#//etc/kubernetes/}" /etc/kubernetes/resolv.conf .; }

restore_node() {
  local file changed=
  find "$MANIFESTS" -mindepth 1 -delete
  cmp -s resolv.conf /etc/kubernetes/resolv.conf || cat resolv.conf >/etc/kubernetes/resolv.conf
  for file in "${configs[@]}"; do
    cmp -s "$file" "/etc/kubernetes/$file" || { cp "$file" /etc/kubernetes/ && changed=yes; }
  done
  if [[ $changed ]]; then restart_agent; else lab agent pid || lab agent start; fi
}

restart_agent() {
  if lab agent pid >/dev/null; then lab agent stop; fi
  lab agent start
}

reconfigure() {
  kernlet validate --config "$CONFIG" >&2
  restart_agent
}

# Not `kubectl wait --for=create`, which fails at once if it is given two objects and both are missing.
create_namespace() {
  kubectl create namespace "$NS"
  eventually k get serviceaccount/default configmap/kube-root-ca.crt
}

# A script that fails while a daemon is down would fail every later test too.
start_dead_daemons() {
  local daemon
  . "$E2E/lab/faults.sh"
  for daemon in containerd kube-apiserver kube-scheduler kube-controller; do
    signal 0 "$daemon" 2>/dev/null || start_daemon "$daemon"
  done
  eventually ctr version
  eventually kubectl get --raw /readyz
}

describe_namespace() {
  k get pods -o wide
  k get events --sort-by=.lastTimestamp | tail -n 20
}

delete_namespace() {
  k delete deployments,statefulsets,daemonsets,jobs,pods --all --grace-period=1 --timeout=$((60 * SLOWDOWN))s
  kubectl delete namespace "$NS" --wait=false
}
