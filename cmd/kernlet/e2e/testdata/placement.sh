# The steps of placement_test.go.
. "$E2E/lab/cgroups.sh"

online=$(</sys/devices/system/cpu/online)
last=${online##*[-,]}
last_cpu() { echo "$last"; }

name_cpus() {
  case $1 in
  "$online") echo all ;;
  "$last") echo the last CPU ;;
  0 | "0-$((last - 1))") echo the others ;;
  *) echo "$1" ;;
  esac
}
allowed='grep Cpus_allowed_list'
cpus() { name_cpus "$(k exec "$1" -- grep Cpus_allowed_list /proc/self/status | cut -f2)"; }
has() { [[ $(cpus "$1") == "$2" ]]; }
whole='resources: {limits: {cpu: 1, memory: 32Mi}}'

start_bystander() {
  pod bystander 'exec sleep 98765'
  ready bystander
}

pin() {
  local pid
  eventually pgrep -fx 'sleep 98765'
  pid=$(pgrep -fx 'sleep 98765')
  pod pinned "$allowed /proc/self/status /proc/$pid/status; exec sleep 3600" 'hostPID: true' "$whole"
  ready pinned
  eventually eval '(($(k logs pinned | wc -l) == 2))'
  { read -r own && read -r other; } < <(k logs pinned | cut -f2)
  echo "at its start: pinned has $(name_cpus "$own"), and the bystander $(name_cpus "$other")"
  uid=$(field pinned '{.metadata.uid}')
  quotas=$(find /sys/fs/cgroup -regex ".*pod${uid//-/.}.*/cpu\.\(max\|cfs_quota_us\)" -exec cut -d' ' -f1 {} + | sort -u)
  [[ $quotas == -1 || $quotas == max ]] && echo "quota: none"

  k patch pod pinned --subresource resize -p '{"spec": {"containers": [{"name": "c", "resources":
    {"requests": {"cpu": "500m"}, "limits": {"cpu": "500m"}}}]}}' >/dev/null
  await pinned '{.status.conditions[?(@.type=="PodResizePending")].reason}' Infeasible
  echo "resize: Infeasible"
  pod refused 'exec sleep 3600' 'nodeName: node1' "$whole"
  finished refused Failed
  echo "refused: $(field refused '{.status.reason}')"
  kernlet explain "$NS/refused" | grep 'not enough cpus' >/dev/null
  echo explained
}

wait_for_the_cpu() {
  kernlet plugins -o json | jq '.[] | select(.kind == "placement").pid | select(. > 0)' | xargs -r kill -KILL
  eventually has pinned 'the last CPU'
  echo "pinned has $(cpus pinned)"
  pod next 'exec sleep 3600' 'nodeName: node1' "$whole"
  waits() { kernlet explain "$NS/next" | grep 'needs 1 real-time CPUs' && is next '{.status.phase}' Pending; }
  eventually waits
  reasons() { k get events --field-selector involvedObject.name=next,reason=NoRealtimeCPUs -o 'jsonpath={.items[0].reason}'; }
  eventually reasons
  echo "next waits: $(reasons)"
  lab agent kill
  lab agent start
  eventually waits
  echo "next still waits"
  k delete pod pinned >/dev/null
  ready next
  echo "next has $(cpus next)"
}

remove_plugin() {
  sed -i '/^plugin "placement"/,/^}/d' "$CONFIG"
  kill -HUP "$(lab agent pid)"
  eventually eval '! kernlet plugins | grep placement'
  echo "the bystander has $(cpus bystander)"
  k delete pod next >/dev/null
  eventually has bystander all
  eventually test ! -e /var/lib/kubelet/kernlet/placement/pools.json
  echo "the bystander has $(cpus bystander)"
  echo "restarts: $(field bystander '{..restartCount}')"
}
