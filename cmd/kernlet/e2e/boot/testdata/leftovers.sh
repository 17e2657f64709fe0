# show_leftovers counts what the node holds for pods that it does not run.
leftovers() {
  k get pods -o json >pods.json
  local uid='(.metadata.annotations["kubernetes.io/config.mirror"] // .metadata.uid)' is_running='select(.status.phase == "Running")'
  # The first line keeps the lists from being empty.
  { echo none; jq -r ".items[] | $uid" pods.json; } >known
  { echo none; jq -r ".items[] | $is_running | $uid" pods.json; } >running
  { echo none; jq -r ".items[] | $is_running | .status.podIPs[]?.ip" pods.json; } >addresses
  # A pod needs a second sandbox for the logs of its previous run, and no third.
  local sandbox_owners='.items | group_by(.metadata.uid)[] | .[:2][].metadata.uid, (.[2:][] | "surplus")'
  others() { grep -cvFf "$1" || true; }
  echo "left over: folders=$(ls /var/lib/kubelet/pods | others known)" \
    "mounts=$({ grep /var/lib/kubelet/pods/ /proc/self/mountinfo || true; } | others running)" \
    "slices=$(find /sys/fs/cgroup/kubepods.slice -name '*-pod*.slice' | tr _ - | others running)" \
    "sandboxes=$(crictl -r unix:///run/containerd/containerd.sock pods -o json | jq -r "$sandbox_owners" | others known)" \
    "addresses=$(find /var/lib/cni/networks/lab -type f -name '[1f]*' -printf '%f\n' | grep -cvxFf addresses || true)"
}

show_leftovers() {
  eventually eval '[[ $(leftovers) != *=[1-9]* ]]' || true
  leftovers
}
