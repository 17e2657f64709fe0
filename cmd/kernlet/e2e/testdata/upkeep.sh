# The steps of upkeep_test.go.

# run NAME COMMAND [POD_FIELDS] [CONTAINER_FIELDS]
run() {
  apply <<YAML
{apiVersion: v1, kind: Pod, metadata: {name: $1}, spec: {terminationGracePeriodSeconds: $((30 * SLOWDOWN)), ${3:+$3,}
  containers: [{name: c, image: $IMAGE, command: [sh, -c, 'trap exit TERM; $2; touch /tmp/done; sleep 9999 & wait'], ${4:-}}]}}
YAML
}
worked() { eventually k exec "$1" -- test -e /tmp/done; }
pressure() { kubectl get node node1 -o json | jq -r '[.status.conditions[] | select(.status == "True" and .type != "Ready").type] | join(" ")'; }
node() { kubectl get --raw /api/v1/nodes/node1/proxy/"$1"; }

# fill_memory prints how much to reserve so that 400 MiB are left for pods.
fill_memory() {
  kubectl create priorityclass "$NS" --value=1000 >/dev/null
  fill() { echo "dd if=/dev/zero of=/dev/shm/fill bs=1M count=$1"; }
  run small "$(fill 20)"
  run large "$(fill 48)"
  run important "$(fill 60)" "priorityClassName: $NS"
  run honest "$(fill 62)" '' 'resources: {requests: {memory: 80Mi}}'
  for name in small large important honest; do worked $name; done
  echo $(($(awk '/MemTotal/ {print $2}' /proc/meminfo) - 400 * 1024))Ki
}

show_memory_evictions() {
  finished large Failed; finished small Failed
  eventually eval '[[ $(pressure) == MemoryPressure ]]'
  run late true 'nodeName: node1'; finished late Failed
  eventually eval 'k get events --field-selector reason=Evicted,involvedObject.name=late -o name | grep .'
  sleep $((3 * SLOWDOWN))
  k get events --field-selector reason=Evicted --sort-by=.metadata.resourceVersion -o 'jsonpath={.items[*].involvedObject.name}{"\n"}'
  k get pods -o json | jq -r '.items[] | [.metadata.name, .status.phase, .status.reason,
    (.status.conditions[]? | select(.type == "DisruptionTarget").reason)] | map(values) | join(" ")'
  field large '{.status.message}' | cut -d, -f1
}

start_pods_to_evict() {
  echo "{apiVersion: v1, kind: Pod, metadata: {name: critical, namespace: $NS}, spec: {terminationGracePeriodSeconds: 1,
    containers: [{name: c, image: $IMAGE, command: [sleep, '9999']}]}}" >"$MANIFESTS"/critical.yaml
  run p 'trap "sleep 2; exit 7" TERM'; worked p; ready critical-node1
}

show_soft_eviction() {
  finished p Failed
  pressure
  field p '{.status.reason} {.status.containerStatuses[0].state.terminated.exitCode} {.status.message}' | cut -d. -f1
  field critical-node1 '{.status.phase}'
}

start_pods_that_write() {
  mkdir images layers
  mount -t tmpfs -o size=8m tmpfs images
  mount -t tmpfs -o size=4m tmpfs layers
  echo spare >spare
  lab image localhost:5000/spare:1 "$PWD"/spare
  run in-layer 'head -c 2000000 /dev/zero >/tmp/file'
  run in-volume 'head -c 9000000 /dev/zero >/v/file' 'volumes: [{name: v, emptyDir: {}}]' 'volumeMounts: [{name: v, mountPath: /v}]'
  worked in-layer; worked in-volume
  # containerd measures the layers every ten seconds.
  eventually eval 'node stats/summary | jq -e ".pods[] | select(.podRef.name == \"in-layer\").containers[0].rootfs.usedBytes >= 2000000"'
}

fill_container_filesystem() {
  node stats/summary | jq -c '.node.runtime | [.imageFs.capacityBytes, .containerFs.capacityBytes]'
  fallocate -l 3500K layers/filler
  finished in-layer Failed
  rm layers/filler
  pressure
  k get pods -o json | jq -r '.items[] | [.metadata.name, .status.phase, .status.reason] | map(values) | join(" ")'
  ctr images list -q name==localhost:5000/spare:1
}

follow_rotated_log() {
  run p 'echo 0; until [ -e /tmp/go ]; do sleep 0.1; done; for i in $(seq 0 59); do seq $((i * 100 + 1)) $((i * 100 + 100)); sleep '$((SLOWDOWN / 10)).$((SLOWDOWN % 10))'; done'
  ready p
  k logs -f p >followed &
  eventually test -s followed
  k exec p -- touch /tmp/go
  eventually grep -qx 6000 followed
  cmp <(seq 0 6000) followed
  folder=$(echo /var/log/pods/"${NS}"_p_*/c)
  # The names are the same before and after a rotation, so only the size shows that no further one is due.
  eventually eval 'find "$folder"/0.log -size -8192c | grep .'
  files() { ls "$folder" | sed -E 's/[0-9]{8}-[0-9]{6}/TIME/' | xargs; }
  eventually eval '[[ $(files) == "0.log 0.log.TIME.gz 0.log.TIME" ]]'
  files
}

add_images() {
  for name in unused wanted; do echo $name >$name; lab image localhost:5000/$name:1 "$PWD"/$name; done
  run running true; ready running
  IMAGE=localhost:5000/wanted:1 run waiting true 'volumes: [{name: v, configMap: {name: absent}}]' 'volumeMounts: [{name: v, mountPath: /v}]'
  await waiting '{.spec.nodeName}' node1
}

images() { ctr images list -q | sed -nE 's,^localhost:5000/((busybox|pause|stuck|unused|wanted):1)$,\1,p' | sort | xargs; }

# add_largest_image prints its ID.
add_largest_image() {
  head -c 1000000 /dev/urandom >stuck
  lab image localhost:5000/stuck:1 "$PWD"/stuck
  ctr content get "$(ctr images list name==localhost:5000/stuck:1 | awk 'NR == 2 {print $3}')" | jq -r .config.digest
}

# show_damaged_images ID
show_damaged_images() {
  eventually eval '! images | grep unused'
  failures() { kubectl get events --field-selector reason=ImageGCFailed -o 'jsonpath={..message}'; }
  eventually eval "failures | grep 'looking up the image localhost:5000/wanted:1.*damaged'"
  eventually eval "failures | grep 'removing the image $1.*damaged'"
  images
  ctr images remove localhost:5000/stuck:1 >/dev/null
}

show_collected_images() {
  eventually eval '! images | grep unused'
  images
  k delete pod waiting >/dev/null
  eventually eval '! images | grep wanted'
  images
}

serve_metrics() {
  exec metrics-server --cert-dir="$PWD" --secure-port=4443 --metric-resolution=$((10 * SLOWDOWN))s --kubelet-request-timeout=$((5 * SLOWDOWN))s \
  --kubelet-insecure-tls --kubelet-preferred-address-types=InternalIP --authentication-skip-lookup \
  --{,authentication-,authorization-}kubeconfig="$KUBECONFIG" --authorization-always-allow-paths='/*'
}

kubectl_top() {
  run p 'dd if=/dev/zero of=/dev/shm/fill bs=1M count=20'; worked p
  apply <<<"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS},
    rules: [{apiGroups: [metrics.k8s.io], resources: [pods, nodes], verbs: [get, list]}]}"
  kubectl create clusterrolebinding "$NS" --clusterrole="$NS" --user=system:anonymous >/dev/null
  k create service externalname metrics --external-name=node1 >/dev/null
  apply <<<"{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io}, spec: {group: metrics.k8s.io,
    version: v1beta1, insecureSkipTLSVerify: true, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: $NS, name: metrics, port: 4443}}}"
  eventually k top pod p || k top pod p
  k top pod p --no-headers | awk '{print $1, ($3 + 0 >= 20 && $3 + 0 < 30)}'
  kubectl top node --no-headers | awk '{print $1, ($2 + 0 > 0), ($4 + 0 > 20)}'
}
