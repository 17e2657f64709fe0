# The steps of volumes_test.go.

# pod NAME VOLUME [POD_FIELDS] [CONTAINER_FIELDS] runs a pod with that volume at /v.
pod() {
  apply <<YAML
{apiVersion: v1, kind: Pod, metadata: {name: $1}, spec: {terminationGracePeriodSeconds: 1, volumes: [{name: v, $2}], ${3:+$3,}
  containers: [{name: c, image: $IMAGE, command: [sh, -c, 'trap exit TERM; sleep 9999 & wait'], ${4:-volumeMounts: [{name: v, mountPath: /v\}]}}]}}
YAML
}
# pv NAME SOURCE [MODE] makes a PersistentVolume for the claim NAME, and claim makes that.
pv() {
  apply <<YAML
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS-$1, labels: {test: $NS}}, spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce],
  volumeMode: ${3:-Filesystem}, storageClassName: $NS, claimRef: {namespace: $NS, name: $1}, $2}}
YAML
}
claim() {
  apply <<YAML
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: $1}, spec: {accessModes: [ReadWriteOnce], volumeMode: ${2:-Filesystem},
  storageClassName: $NS, resources: {requests: {storage: 1Mi}}}}
YAML
}
uses() { echo "persistentVolumeClaim: {claimName: $1}"; }
here='nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1]}]}]}}'
said() { k get events --field-selector "involvedObject.name=$1,reason=$2" -o 'jsonpath={.items[*].message}' | grep -F "$3"; }
remove() {
  local uid
  uid=$(field "$1" '{.metadata.uid}')
  k delete pod "$1" --timeout=$((60 * SLOWDOWN))s >/dev/null
  eventually test ! -e /var/lib/kubelet/pods/"$uid"
}
kill_volume_plugins() { kernlet plugins -o json | jq '.[] | select(.kind == "volume" and .pid > 0) | .pid' | xargs kill -KILL; }
node() { kubectl get --raw /api/v1/nodes/node1/proxy/"$1"; }

# tables_empty waits for every table of the volume plugins and of the core to be empty.
empty() { node metrics | grep '^kernlet_volume_.*_entries' >tables && ! grep -v ' 0$' tables; }
tables_empty() { eventually empty || { cat tables >&2; false; }; }

wait_for_what_is_missing() {
  k create configmap settings --from-literal=other=1 >/dev/null
  pod key 'configMap: {name: settings, items: [{key: wanted, path: file}]}'
  pod secret 'projected: {sources: [{secret: {name: vault}}]}'
  pod claim "$(uses data)" 'nodeName: node1'
  eventually said key FailedMount 'ConfigMap "settings" has no key "wanted"'
  eventually said secret FailedMount 'secret "vault" not found'
  eventually said claim FailedMount 'PersistentVolumeClaim "data"'
  k get pods -o 'jsonpath={.items[*].status.phase}{"\n"}'

  k patch configmap settings -p '{"data": {"wanted": "key"}}' >/dev/null
  k create secret generic vault --from-literal=file=secret >/dev/null
  mkdir disk; printf claim >disk/file
  pv data "hostPath: {path: $PWD/disk}"; claim data
  for name in key secret claim; do ready $name; k exec $name -- cat /v/file; echo; done

  k delete secret vault >/dev/null
  eventually eval 'k get events --field-selector involvedObject.name=secret,reason=FailedMount -o json | jq -e "[.items[].count] | add > 1"'
  echo "after its deletion: $(k exec secret -- cat /v/file)"
}

# format_device_once DEVICE
format_device_once() {
  pv files "local: {path: $1}, mountOptions: [noexec], $here"; claim files
  kubectl annotate pv "$NS"-files pv.beta.kubernetes.io/gid=4321 >/dev/null
  pod first "$(uses files)"; ready first
  k exec first -- sh -c 'echo kept >/v/file; grep " /v " /proc/mounts | grep -o ext4'
  # In the container, runc 1.2 and later replace the mount's flags with those that the runtime asks for.
  grep "^$1 /var/lib/kubelet/pods/" /proc/mounts | grep -o noexec
  remove first
  pod second "$(uses files)"; ready second
  k exec second -- sh -c 'cat /v/file; id -G'
  remove second
  pv raw "local: {path: $1}, $here" Block; claim raw Block
  pod raw "$(uses raw)" '' 'volumeDevices: [{name: v, devicePath: /dev/disk}]'; ready raw
  k exec raw -- xxd -s 1080 -l 2 -p /dev/disk
  remove raw
}

propagation_and_read_only() {
  mkdir -p host/{early,late}; mount -t tmpfs tmpfs host/early
  pod p "hostPath: {path: $PWD/host}" '' 'volumeMounts: [{name: v, mountPath: /follows, mountPropagation: HostToContainer},
    {name: v, mountPath: /top, readOnly: true}, {name: v, mountPath: /deep, readOnly: true, recursiveReadOnly: Enabled}]'
  ready p
  mount -t tmpfs tmpfs host/late; touch host/late/seen
  k exec p -- sh -c 'ls /*/late/seen; for d in top deep; do touch /$d/early/file 2>/dev/null && echo $d writable || echo $d read-only; done'
}

huge_pages() {
  pod p 'emptyDir: {medium: HugePages}' '' 'volumeMounts: [{name: v, mountPath: /v}], resources: {limits: {memory: 64Mi, hugepages-2Mi: "0"}}'
  ready p
  k exec p -- sh -c 'stat -c %a /v; grep " /v " /proc/mounts | grep -oE "hugetlbfs|pagesize=2M"'
  remove p
}

install_fake_mount_nfs() {
  mkdir export overlay
  ln -s "$PWD" /run/fake-nfs
  cp "$E2E/testdata/fake-mount-nfs.sh" overlay/mount.nfs; chmod +x overlay/mount.nfs
  mount -t overlay overlay -o lowerdir="$PWD"/overlay:/usr/sbin /usr/sbin
}

nfs_and_hung_mount() {
  pod stuck 'nfs: {server: stuck, path: /export}'
  eventually test -s helpers
  kill_volume_plugins
  eventually test ! -e "/proc/$(head -n 1 helpers)"
  eventually eval '(($(wc -l <helpers) > 1))'
  pv share 'nfs: {server: "fd00::1", path: "/my export"}, mountOptions: [hard, nfsvers=4.1]'; claim share
  pod p "$(uses share)"; ready p
  k exec p -- touch /v/file
  cat asked
  remove p
  field stuck '{.status.phase}{"\n"}'
  remove stuck
  eventually test ! -e "/proc/$(tail -n 1 helpers)"
  ls export
}

after_a_crash() {
  pod stays 'emptyDir: {medium: Memory}' 'securityContext: {fsGroup: 7}' 'volumeMounts: [{name: v, mountPath: /v, subPath: part}]'
  pod goes 'emptyDir: {medium: Memory}' '' 'volumeMounts: [{name: v, mountPath: /v, subPath: part}]'
  pod busy 'emptyDir: {medium: Memory}'
  ready stays; ready goes; ready busy
  k exec stays -- sh -c 'echo kept >/v/file; chmod 600 /v/file'
  gone=$(field goes '{.metadata.uid}')
  kill_volume_plugins; lab agent kill
  k delete pod goes --force 2>/dev/null >&2
  lab agent start
  eventually test ! -e /var/lib/kubelet/pods/"$gone"
  k exec stays -- sh -c 'cat /v/file; stat -c %a:%g /v/file'

  dir=/var/lib/kubelet/pods/$(field busy '{.metadata.uid}')/volumes/kubernetes.io~empty-dir/v
  echo held >"$dir"/file; exec 3<"$dir"/file
  k delete pod busy --wait=false >/dev/null
  eventually said busy FailedUnmount 'busy'
  cat "$dir"/file
  exec 3<&-
  k wait --for=delete --timeout=$((60 * SLOWDOWN))s pod/busy >/dev/null
  remove stays

  k create configmap settings >/dev/null
  for i in $(seq 12); do
    pod churn-"$i" "configMap: {name: $( ((i % 2)) && echo settings || echo absent)}" 'nodeName: node1'
    k delete pod churn-"$i" --wait=false >/dev/null
  done
  eventually eval '[[ -z $(k get pods -o name) ]]'
  tables_empty
  echo "mounts left: $(grep -c /var/lib/kubelet/pods /proc/self/mountinfo)"
}
