# The steps of handover_test.go.
. "$E2E/testdata/volumes.sh"

export CONTAINER_RUNTIME_ENDPOINT=unix:///run/containerd/containerd.sock
online=$(</sys/devices/system/cpu/online)
limit=--timeout=$((60 * SLOWDOWN))s
# Each container named c runs until a file tells it to end.
waits="[sh, -c, 'trap exit TERM; until test -e /tmp/end; do sleep $SLOWDOWN; done; echo bye >/dev/termination-log; exit 1']"

# configure_kubelet turns on pinning, and spares new containers from garbage collection.
configure_kubelet() {
  lab agent stop
  # The kubelet's garbage collector counts a container that it has created, but not yet started, as dead. It would
  # then remove the one before, whose termination message a test reads.
  echo KUBELET_KUBEADM_ARGS=--minimum-container-ttl-duration=1m >/var/lib/kubelet/kubeadm-flags.env
  rm /var/lib/kubelet/{cpu,memory}_manager_state
  cat >>/etc/kubernetes/kubelet.yaml <<YAML
cpuManagerPolicy: static
reservedSystemCPUs: "0"
memoryManagerPolicy: Static
reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]
YAML
  lab agent start
}

start_drivers() {
  apply <<YAML
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: $NS}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: userns}, handler: userns}
YAML
  eventually test -S /var/lib/kubelet/device-plugins/kubelet.sock
  setsid -f ./staging "$NS" "$PWD" &>staging.log
  setsid -f ./dradriver -name gpu.example.com &>dra.log
  setsid -f ./deviceplugin &>widgets.log
  # shellcheck disable=SC2016
  setsid -f bash -c 'kubectl get volumeattachments --watch -o name | while read -r name; do
    kubectl patch "$name" --subresource status --type merge -p "{\"status\": {\"attached\": true}}"; done' &>attacher.log
}

# static_pod NAME [VALUE]
static_pod() {
  cat >"$MANIFESTS/.new" <<YAML
apiVersion: v1
kind: Pod
metadata: {name: $1}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: c
    image: $IMAGE
    command: ${waits/trap/(nc -ll -p 7 -e true \&); trap}
    env: [{name: VALUE, value: '${2:-}'}]
    readinessProbe: {tcpSocket: {port: 7}, periodSeconds: $((2 * SLOWDOWN)), successThreshold: 2, timeoutSeconds: 10}
    resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]
    resources: {requests: {memory: 16Mi}, limits: {memory: 64Mi}}
YAML
  mv "$MANIFESTS/.new" "$MANIFESTS/$1.yaml"
}

disks() {
  local name
  for name in {csi,block,local}-"$1"; do
    mkdir -p "$name/files" && echo "$name" | tee "$name/files/file" >"$name/disk" && truncate -s 1M "$name/disk"
  done
  pv "csi-$1" "csi: {driver: $NS, volumeHandle: csi-$1}" && claim "csi-$1"
  pv "block-$1" "csi: {driver: $NS, volumeHandle: block-$1}" Block && claim "block-$1" Block
  # shellcheck disable=SC2154 # volumes.sh sets it
  pv "local-$1" "local: {path: $PWD/local-$1/files}, $here" && claim "local-$1"
}

# start_leaving SET leaves a pod Terminating, so that the next agent only tears its volumes down.
start_leaving() {
  local device
  disks "leaving-$1"
  truncate -s 8M "device-$1" && mkfs.ext4 -q "device-$1" && device=$(losetup --find --show "device-$1")
  pv "device-$1" "local: {path: $device}, $here" && claim "device-$1"
  apply <<YAML
{apiVersion: v1, kind: Pod, metadata: {name: leaving-$1}, spec: {terminationGracePeriodSeconds: 3000,
  volumes: [{name: csi, $(uses "csi-leaving-$1")}, {name: block, $(uses "block-leaving-$1")},
    {name: device, $(uses "device-$1")}, {name: host, hostPath: {path: $PWD/local-leaving-$1}}],
  containers: [{name: c, image: '$IMAGE', command: [sh, -c, 'until test -e /host/end; do sleep $SLOWDOWN; done'],
    volumeMounts: [{name: csi, mountPath: /csi}, {name: device, mountPath: /device}, {name: host, mountPath: /host, subPath: files}],
    volumeDevices: [{name: block, devicePath: /dev/disk}]}]}}
YAML
  ready "leaving-$1"
  losetup --detach "$device" # it goes with its last mount
  k delete pod "leaving-$1" --wait=false
}

# unused SUFFIX says whether the node has given up the CSI volumes whose names end so.
unused() { kubectl get node node1 -o json | jq -e --arg suffix "$1" '.status.volumesInUse // [] | all(endswith($suffix) | not)'; }

finish_leaving() {
  local uid
  uid=$(field "leaving-$1" '{.metadata.uid}')
  k exec "leaving-$1" -- cat /csi/file
  touch "local-leaving-$1/files/end"
  eventually test ! -e "/var/lib/kubelet/pods/$uid"
  eventually eval "! losetup | grep device-$1"
  eventually unused "leaving-$1"
  jq -r 'select(.call == "NodeUnstageVolume").request.volumeId' journal | sort -u | grep -c "leaving-$1"
}

# start_pods SET [pinned] [static] also opens a connection to the set's echo server.
start_pods() {
  local name
  disks "$1"
  sed "s|@SET@|$1|g; s|@DIR@|$PWD|; s|@IMAGE@|$IMAGE|; s|@WAIT@|$waits|; s|@PERIOD@|$((2 * SLOWDOWN))|" \
    "$E2E/handover/testdata/pods.yaml" | apply
  if [[ $* == *pinned* ]]; then
    apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: pinned-$1, labels: {set: $1}}, spec: {
      terminationGracePeriodSeconds: 1, containers: [{name: c, image: '$IMAGE', command: $waits,
      resources: {limits: {cpu: 1, memory: 32Mi}}}], nodeName: node1}}"
    ready "pinned-$1"
    [[ $(k exec "pinned-$1" -- grep Cpus_allowed_list /proc/self/status | cut -f2) != "$online" ]]
  fi
  if [[ $* == *static* ]]; then
    echo "{apiVersion: v1, kind: Pod, metadata: {name: job-static}, spec: {restartPolicy: Never,
      containers: [{name: c, image: '$IMAGE', command: ['true']}]}}" | sed '1i ---' >"$MANIFESTS/job.yaml"
    static_pod static && ready static-node1 && finished job-static-node1
  fi
  for name in web disks devices users; do ready "$name-$1"; done
  finished "job-$1"
  k patch pod "users-$1" --subresource resize \
    -p '{"spec": {"containers": [{"name": "c", "resources": {"limits": {"cpu": "600m"}}}]}}'
  await "users-$1" '{.status.containerStatuses[0].resources.limits.cpu}' 600m
  await "users-$1" '{.status.conditions[?(@.type=="PodResizeInProgress")].status}' ''
  # shellcheck disable=SC2016
  setsid -f bash -c 'exec 3<>"/dev/tcp/$0/7" && while echo beat >&3 && read -ru 3; do echo "$REPLY"; sleep "$SLOWDOWN"; done' \
    "$(field "web-$1" '{.status.podIP}')" &>"beats-$1"
}

# state prints what no change of agent may change. A kubelet that starts drops the addresses of pods that have ended.
state() {
  k get pods -o json | jq -S '.items[] | select(.metadata.name != "static-late-node1") | {name: .metadata.name,
    uid: .metadata.uid, status: (.status | {phase, podIP: (if .phase == "Running" then .podIP else null end),
    ready: (.conditions[] | select(.type == "Ready").status),
    resizing: [.conditions[].type | select(startswith("PodResize"))],
    containers: [(.initContainerStatuses // []) + .containerStatuses | .[] | {containerID, restartCount, state,
      cpu: (if .state.running then .resources.limits.cpu else null end)}]})}'
  crictl ps -o json | jq -r '.containers[] | select(.labels["io.kubernetes.pod.name"] != "static-late-node1").id' | sort
  kubectl get node node1 -o json | jq '.status.volumesInUse // [] | sort'
}
same_state() { state >now && cmp -s now before; }

begin_watching() {
  state >before
  kubectl -n "$NS" get pods --watch \
    -o 'jsonpath={.metadata.name} {.status.conditions[?(@.type=="Ready")].status}{"\n"}' >readiness &
  watcher=$!
}

# show_undisturbed first gives the agent time to do harm, and proves with a new pod that it has read the API server.
show_undisturbed() {
  local file beats
  k run newcomer --image "$IMAGE" --restart Never -- true >/dev/null
  finished newcomer
  k delete pod newcomer "$limit" >/dev/null
  sleep $((3 * SLOWDOWN))
  eventually same_state || diff before now >&2
  echo same containers, addresses and sizes
  for file in $(compgen -G 'beats-*'); do
    beats=$(wc -l <"$file")
    eventually eval "((\$(wc -l <$file) > $beats))"
  done
  kill "$watcher" # its connection is to the API server
  echo the connection is open
}

show_no_flap() { if ! grep -v '^job-\|^newcomer\| True$' readiness; then echo no pod has flapped; fi; }

says() { kernlet "$@" "$limit" 2>&1 </dev/null | tee -a commands.log; }

take_over() {
  begin_watching
  says takeover | grep -o 'kernlet runs this node' || { cat commands.log >&2; false; }
  says takeover | grep -o 'kernlet already runs this node'
  show_undisturbed
  show_no_flap
}

# With one of these, a 1.34 kubelet that starts rejects a pod with devices every other time.
earlier_runs() { crictl ps --all --quiet --state exited --label "io.kubernetes.pod.name=$1"; }

roll_back() {
  static_pod static-late && ready static-late-node1
  kubectl label node node1 tier=old >/dev/null
  k run misplaced --image "$IMAGE" --overrides '{"spec": {"nodeSelector": {"tier": "old"}}}' -- sleep 9999 >/dev/null
  ready misplaced
  kubectl label node node1 tier- >/dev/null
  { says rollback || true; } | grep -o '^default/[^,]*\|^nothing has changed'
  k delete pod misplaced --grace-period 1 "$limit" >/dev/null
  begin_watching
  says rollback --yes | grep -o 'The kubelet runs this node' || { cat commands.log >&2; false; }
  says rollback | grep -o 'The kubelet already runs this node'
  [[ -z $(earlier_runs devices-a) ]]
  show_undisturbed
  rm "$MANIFESTS/static-late.yaml"
  eventually eval '! k get pod static-late-node1'
}

# kubeadm's last step restarts the kubelet, which a moment later marks the static pods as unready for a while.
init_cluster() {
  kubeadm-init kubelet
  sleep 10
  k wait --for condition=Ready "$limit" pods --all
}

roll_back_unasked() {
  begin_watching
  says rollback | grep -o 'The kubelet runs this node' || { cat commands.log >&2; false; }
  show_undisturbed
}

# A kubelet checks its records against each other only when it starts.
restart_kubelet() {
  earlier_runs devices-b | xargs --no-run-if-empty crictl rm >/dev/null # no rollback comes between these two kubelets
  begin_watching
  kill "$(pgrep -ox kubelet)"
  eventually eval '! pgrep -x kubelet'
  lab agent start
  show_undisturbed
}

# interrupt DELAY COMMAND... kills it some time after it has begun to switch.
interrupt() {
  : >interrupted
  kernlet "${@:2}" "$limit" >>interrupted &
  until grep -q ^Switching interrupted; do
    kill -0 $! || grep -q ^Switching interrupted || { cat interrupted >&2; return 1; }
    sleep 0.01
  done
  sleep "$1"
  kill -KILL $!
  wait $! || true
}

interrupt_both() {
  local delay
  begin_watching
  for delay in 0.02 0.6; do
    {
      interrupt "$delay" takeover && says takeover &&
        interrupt "$delay" rollback --yes && says rollback --yes
    } >/dev/null 2>>commands.log || { cat commands.log >&2; false; }
  done
  says takeover >/dev/null
  show_undisturbed
  kernlet pods >/dev/null && echo kernlet runs
}

# upgrade FOLDER
upgrade() {
  begin_watching
  echo "$1" >"$LOGS/../bin"
  lab agent upgrade >/dev/null
  cmp "/proc/$(lab agent pid)/exe" "$1/kernlet"
  show_undisturbed
  show_no_flap
}

running_pods() { k get pods -l "set=$1" --field-selector status.phase=Running -o 'jsonpath={.items[*].metadata.name}'; }

holdings() {
  local name
  for name in $(running_pods "$1"); do
    echo "$name"
    k exec "$name" -c c -- sh -c 'env | grep "^GPU\|^WIDGET" | sort; cat /proc/self/uid_map
      grep _allowed_list /proc/self/status; cat /v/*/file; stat -Lc %a:%g /v/*/file; head -n 1 /dev/disk; true' 2>/dev/null
  done
}

# restart_containers SET has the agent make each container again, from its own records.
restart_containers() {
  local name
  holdings "$1" >held
  for name in GPU WIDGET "^block-$1" "^csi-$1"; do grep -q "$name" held || { cat held >&2; false; }; done
  # The command may end with its container.
  for name in $(running_pods "$1"); do k exec "$name" -c c -- touch /tmp/end || true; done
  for name in $(running_pods "$1"); do await "$name" '{.status.containerStatuses[0].restartCount}' 1 && ready "$name"; done
  holdings "$1" | diff held - >&2
  echo same volumes, claims, devices, CPUs and users
  echo "last words: $(field "web-$1" '{.status.containerStatuses[0].lastState.terminated.message}')"
  k patch configmap "web-$1" -p '{"data": {"file": "second"}}' >/dev/null
  eventually eval "k annotate --overwrite pod web-$1 poke=\$RANDOM; k exec web-$1 -c c -- grep second /config/file"
  echo the ConfigMap follows
}

edit_static_pod() {
  local hash='{.metadata.annotations.kubernetes\.io/config\.hash}' before
  before=$(field static-node1 "$hash")
  static_pod static edited
  await static-node1 '{.spec.containers[0].env[0].value}' edited && ready static-node1
  [[ $(field static-node1 "$hash") != "$before" ]] && echo it has a new UID
}

# remove_pods POD... waits until the node has nothing of them.
remove_pods() {
  local uid uids
  uids=$(k get pods "$@" -o json | jq -r '.items[]? // . | .metadata.uid')
  k delete pods "$@" "$limit"
  for uid in $uids; do eventually test ! -e "/var/lib/kubelet/pods/$uid"; done
}

remove_set() {
  remove_pods -l "set=$1"
  rm "beats-$1"
  eventually grep "unprepare gpu-$1" dra.log
  eventually unused "-$1"
}

leftovers() {
  local root=/var/lib/kubelet
  count() { "$@" 2>/dev/null | wc -l; }
  echo "left over: folders=$(count ls $root/pods) mounts=$(count grep " $root/" /proc/self/mountinfo)" \
    "loops=$(losetup | count grep "$root/\|$PWD") claims=$(count ls /var/run/cdi)" \
    "in-use=$(kubectl get node node1 -o json | jq '.status.volumesInUse | length')" \
    "staged=$(count find $root/plugins/kubernetes.io/csi -name globalmount -o -type f)"
}

show_leftovers() {
  rm "$MANIFESTS"/*.yaml
  eventually eval '! leftovers | grep "=[1-9]"' || find /var/lib/kubelet/p{ods,lugins} >&2
  leftovers
}
