# The steps of boot_test.go. Those named cut_* and power_off run outside the guest.
. "$E2E/lab/cgroups.sh"
. "$E2E/boot/testdata/leftovers.sh"

srv='{name: srv, hostPath: {path: /srv}}' at_srv='{name: srv, mountPath: /srv}'
volumes="volumes: [$srv, {name: m, configMap: {name: m}}, {name: s, secret: {secretName: s}}, {name: d, emptyDir: {}}]"
mounts="volumeMounts: [$at_srv, {name: m, mountPath: /m}, {name: s, mountPath: /s}, {name: d, mountPath: /d}]"
stay='trap exit TERM; sleep 9999 & wait'
server() { pod "$1" "$stay" "$volumes" "$mounts, resources: {limits: {cpu: 200m, memory: 64Mi}}"; }

# The agent may replace a damaged file, so each boot copies them first.
copy_files_at_boot() {
  cat >/etc/systemd/system/copy-at-boot.service <<UNIT
[Unit]
Before=kernlet.service kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
RuntimeDirectory=at-boot
ExecStart=/usr/bin/find /var/lib/kubelet -xdev -name *.json -exec /usr/bin/cp --parents -t /run/at-boot {} +

[Install]
WantedBy=multi-user.target
UNIT
  systemctl --quiet --no-reload enable copy-at-boot
}

start_workload() {
  copy_files_at_boot
  k create configmap m --from-literal=key='config ' >/dev/null
  k create secret generic s --from-literal=key='secret ' >/dev/null
  # One crash before the first reboot, so that counting the reboot as a second would bring a back-off.
  pod web "mkdir /d/crashed && exit 1; $stay" "$volumes" "$mounts, resources: {limits: {cpu: 200m, memory: 64Mi}}"
  pod users "$stay" 'hostUsers: false'
  pod job 'echo >>/srv/job-runs' "restartPolicy: Never, volumes: [$srv]" "volumeMounts: [$at_srv]"
  echo "{apiVersion: v1, kind: Pod, metadata: {name: static}, spec: {containers: [{name: c, image: $IMAGE, command: [sh, -c, '$stay']}]}}" >static.yaml
  mkdir -p "$MANIFESTS"
  cp static.yaml "$MANIFESTS/"
  await web '{.status.containerStatuses[0].restartCount}' 1
  for name in web users static-node1; do ready $name; done
  finished job
  k exec web -- sh -c 'printf "kept " >/d/key'
  sync
}

# Each pod's status may be from before the boot, so its container has to answer too.
back() { k exec "$1" -- true && is "$1" '{.status.conditions[?(@.type=="Ready")].status}' True; }

# unreadable FOLDER [FILTER...] lists the JSON files that find gives and that do not open.
unreadable() {
  local file files
  mapfile -t files < <(find "$1" -xdev -name '*.json' "${@:2}")
  ((${#files[@]})) || echo "there is no file in $1"
  for file in "${files[@]}"; do jq -en input "$file" >/dev/null || echo "$file"; done
}

# Three records are not synced, so they need to open only once the agent has written them again.
damaged_files() {
  unreadable /run/at-boot ! -name kernlet.json ! -name kernlet-static.json ! -name kernlet-sizes.json
  unreadable /var/lib/kubelet
  find /var/lib/kubelet -xdev -name '*.damaged' -o -name '*.unreadable'
}

show_recovery() {
  local name damaged
  for name in $(k get pods -o json | jq -r '.items[] | select(.spec.restartPolicy != "Never").metadata | select(.deletionTimestamp | not).name'); do
    eventually back "$name"
    if [[ $name == extra-* ]]; then
      [[ $(k exec "$name" -- cat /m/key /s/key) == 'config secret ' ]]
      k exec "$name" -- grep -q "$name" /etc/hosts
    fi
  done
  # The files of a pod that is being removed may go at any moment.
  eventually eval '[[ -z $(k get pods -o "jsonpath={..deletionTimestamp}") && $(leftovers) == *folders=0* ]]'
  damaged=$(damaged_files)
  k delete pod extra-{1,2,3} --ignore-not-found --wait=false >/dev/null
  eventually eval '[[ $(k get pods -o name) != *extra-* ]]'
  for name in static-node1 users web; do echo "$name $(field $name '{.status.phase}')"; done
  echo "job $(field job '{.status.phase}'), run $(wc -l </srv/job-runs) time"
  echo "files: $(k exec web -- sh -c 'cat /m/key /s/key /d/key; grep -o -m1 web /etc/hosts')"
  echo "limits: $(show "$(slice web)" memory.max cpu.max)"
  echo "back-offs: $(k get events --field-selector reason=BackOff -o name | wc -l)"
  echo "stored files that do not open: ${damaged:-none}"
  show_leftovers
}

extras() { for n in 1 2 3; do server extra-$n; done; }

cut_at_rest() {
  pod once "echo >>/srv/once-runs; sync; echo up; $stay" "restartPolicy: Never, volumes: [$srv]" "volumeMounts: [$at_srv]"
  ready once
  eventually eval 'k logs once | grep up'
  lab guest cut
}

show_interrupted_job() {
  finished once Failed
  echo "run $(wc -l </srv/once-runs) time"
}

cut_while_starting() {
  extras
  eventually eval 'k get events --field-selector reason=Created,involvedObject.uid="$(field extra-1 "{.metadata.uid}")" -o name | grep .'
  lab guest cut
}

cut_while_deleting() {
  extras
  for n in 1 2 3; do ready extra-$n; done
  k delete pod extra-{1,2,3} --wait=false >/dev/null
  eventually eval 'k get events --field-selector reason=Killing,involvedObject.uid="$(field extra-1 "{.metadata.uid}")" -o name | grep .'
  lab guest cut
}

# The second cut comes when the agent is bringing the pods back from the first.
cut_while_booting() {
  sandboxes() { grep -c 'RunPodSandbox for .* returns' "$LOGS/containerd.log"; }
  lab guest cut
  before=$(sandboxes)
  lab guest start
  eventually eval '(($(sandboxes) > before))'
  lab guest cut
}

property() { systemctl show kernlet --value --property "$1"; }
identities() { k get pods -o 'jsonpath={..containerID}'; }

show_unit() {
  pid=$(property MainPID) fed=$(property WatchdogTimestampMonotonic) before=$(identities)
  systemctl reload kernlet
  fed_again() { (($(property WatchdogTimestampMonotonic) > fed)); }
  eventually fed_again
  echo "$(property Type): fed"
  (($(property MainPID) == pid))
  echo "reloaded by the same process"
  systemctl restart kernlet
  eventually eval 'kernlet explain web | grep "running and ready"'
  [[ $(identities) == "$before" ]]
  echo "nothing restarted"
}

freeze_agent() {
  pid=$(property MainPID) before=$(identities)
  kill -STOP "$pid"
  eventually eval '[[ $(property ActiveState) == active && $(property MainPID) != "$pid" ]]'
  eventually eval 'kernlet explain web | grep "running and ready"'
  journalctl --quiet --boot --unit kernlet --grep 'Watchdog timeout' >/dev/null
  [[ $(identities) == "$before" ]]
  echo "the watchdog restarted the agent, and no container"
}

start_with_swap() {
  printf 'node {\nroot_dir = "/dev/null/root"\nfail_swap_on = true\n}\n' >swap.hcl
  kernlet run --config swap.hcl 2>&1 || echo "exit status $?"
}

hand_over_lock() {
  cd "$(mktemp -d)"
  before=$(identities)
  cp "$CONFIG" unlocked.hcl
  sed -i 's|^node {|& \n  lock_file = "/run/agent.lock"\n  exit_on_lock_contention = true|' "$CONFIG"
  systemctl restart kernlet
  flock /run/agent.lock sh -c 'until [ -e release ]; do sleep 1; done' &
  trap 'touch release' EXIT
  eventually grep -q 'waiting for the lock' "$LOGS/agent.log"
  echo "without the lock: $(property ActiveState)"
  touch release
  wait
  eventually eval 'kernlet explain web | grep "running and ready"'
  eventually eval '[[ $(property ActiveState) == active ]]'
  [[ $(identities) == "$before" ]]
  echo "with it: active, and nothing restarted"
  cp unlocked.hcl "$CONFIG"
  systemctl restart kernlet
  eventually eval 'kernlet explain web | grep "running and ready"'
}

# The shim is stopped until systemd has removed the container's cgroup. On a busy node that happens by itself.
miss_oom_kill() {
  apply <<YAML
{apiVersion: v1, kind: Pod, metadata: {name: hog}, spec: {restartPolicy: Never, volumes: [$srv], containers: [
  {name: hog, image: $IMAGE, volumeMounts: [$at_srv], resources: {limits: {memory: 24Mi}},
    command: [sh, -c, 'until test -e /srv/eat; do sleep 1; done; exec dd if=/dev/zero of=/dev/null bs=64M count=1']},
  {name: other, image: $IMAGE, command: [sleep, '9999']}]}}
YAML
  ready hog
  ended() { field hog "{range .status.containerStatuses[$1].state.terminated}{.reason} {.exitCode}{end}"; }
  cgroup=$(scope hog) other=$(<"$(scope hog 1)/cgroup.procs")
  shim=$(awk '/^PPid/ {print $2}' "/proc/$other/status")
  kill -STOP "$shim"
  touch /srv/eat
  eventually test ! -e "$cgroup"
  kill -CONT "$shim"
  await hog '{.status.containerStatuses[0].state.terminated.exitCode}' 137
  id=$(field hog '{.status.containerStatuses[0].containerID}')
  echo "the runtime: $(crictl -r unix:///run/containerd/containerd.sock inspect "${id#*//}" | jq -r '.status | "\(.reason) \(.exitCode)"')"
  echo "the status: $(ended 0)"
  systemctl restart kernlet
  eventually eval 'kernlet explain web | grep "running and ready"'
  kill -KILL "$other"
  finished hog Failed
  echo "after an agent restart: $(ended 0)"
  echo "a signal in the same pod: $(ended 1)"
  k delete pod hog >/dev/null
}

kill_during_start() {
  cd "$(mktemp -d)"
  . "$E2E/testdata/held-start.sh"
  die_during start
}

# kernlet asks for hours, and has to make do with what another file lets logind wait. The kubelet would give up.
allow_shutdown() {
  local period=$((4 * SLOWDOWN))
  mkdir -p /etc/systemd/logind.conf.d
  printf '[Login]\nInhibitDelayMaxSec=%s\n' $((3 * period + 10)) >/etc/systemd/logind.conf.d/unattended-upgrades.conf
  configure 'shutdown { by_priority = { 0 = "1h", 1000 = "1h", 2000000000 = "1h" } }' \
    "shutdownGracePeriodByPodPriority: [$(printf "{priority: %s, shutdownGracePeriodSeconds: $period}, " 0 1000 2000000000)]"
}

start_ranked_pods() {
  kubectl create priorityclass high --value=1000 >/dev/null
  # ranked NAME CLASS ON_TERM. The less important take longer, so that stopping all at once would give the reverse order.
  ranked() {
    apply <<YAML
{apiVersion: v1, kind: Pod, metadata: {name: $1}, spec: {priorityClassName: '$2', terminationGracePeriodSeconds: 3600, volumes: [$srv],
  containers: [{name: c, image: $IMAGE, volumeMounts: [$at_srv], command: [sh, -c, 'trap "$3" TERM; echo up; while :; do sleep 9999 & wait; done']}]}}
YAML
  }
  ranked low '' 'sleep 3; echo low >>/srv/order; exit 0'
  ranked stubborn '' :
  ranked high high 'sleep 1; echo high >>/srv/order; exit 0'
  ranked critical system-node-critical 'echo critical >>/srv/order; exit 0'
  ranked last system-node-critical :
  for name in low stubborn high critical last; do ready $name; eventually eval 'k logs $name | grep up'; done
  eventually eval 'systemd-inhibit --list | grep "shutdown.*delay"'
}

power_off() {
  lab guest poweroff
  for name in low stubborn high critical last; do
    field $name "$name: {.status.phase} {.status.containerStatuses[0].state.terminated.exitCode} {.status.reason} "
    field $name '{.status.conditions[?(@.type=="DisruptionTarget")].reason}{"\n"}'
  done
  ended() { date +%s -d "$(field "$1" '{.status.containerStatuses[0].state.terminated.finishedAt}')"; }
  took=$(($(ended last) - $(ended critical))) period=$((4 * SLOWDOWN))
  echo "killed after $( ((took > period / 2 && took < period * 3 / 2)) && echo its period || echo "$took s")"
  field low '{.status.message}{"\n"}'
  kubectl get node node1 -o 'jsonpath={.status.conditions[?(@.type=="Ready")].message}'
}

show_order() {
  xargs </srv/order
  kubectl wait --for=condition=Ready --timeout=$((60 * SLOWDOWN))s node/node1 >/dev/null
  k run later --image="$IMAGE" --restart=Never -- true >/dev/null
  finished later
  k get pods stubborn low high critical -o 'jsonpath={.items[*].status.phase}'
}
