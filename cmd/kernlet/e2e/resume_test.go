package e2e

import (
	"testing"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

// worker prints a pod, given its name, its restart policy, its script and more of its container. It has the test's folder at /d.
const worker = `
worker() {
  cat <<YAML
apiVersion: v1
kind: Pod
metadata: {name: $1, namespace: $NS}
spec:
  restartPolicy: $2
  terminationGracePeriodSeconds: ${GRACE:-1}
  volumes: [{name: d, hostPath: {path: $PWD}}]
  containers:
  - {name: c, image: $IMAGE, command: [sh, -c, '$3'], volumeMounts: [{name: d, mountPath: /d}], ${4:-}}
YAML
}
`

func TestAHookThatTheAgentsDeathCutShortRunsAgain(t *testing.T) {
	harness.Alone(t).Expect(worker+`
worker p Never 'sleep 600' 'lifecycle: {postStart: {exec: {command: [sh, -c, "echo >>/d/begun; until test -e /d/go; do sleep 0.1; done"]}}}' | apply
eventually test -e begun
lab agent kill
lab agent start
eventually eval '(($(wc -l <begun) == 2))'
field p '{.status.phase}{"\n"}'
touch go
ready p
lab agent kill
lab agent start
eventually eval 'kernlet explain $NS/p | grep -q "running and ready"'
wc -l <begun
`, "Pending\n2")
}

func TestAStaticPodKeepsItsFailureThresholdAcrossARestart(t *testing.T) {
	harness.Alone(t).Expect(worker+`
worker p Always 'sleep 600' 'readinessProbe: {exec: {command: [sh, -c, "! rm /d/blip"]}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 2}' >p.yaml
mv p.yaml "$MANIFESTS/"
ready p-node1
readiness() { field p-node1 '{.status.conditions[?(@.type=="Ready")]}'; }
before=$(readiness)
lab agent kill
touch blip
lab agent start
eventually test ! -e blip
sleep 3
[[ $(readiness) == "$before" ]] && echo steady
`, "steady")
}

func TestAnEvictionOutlastsTheAgent(t *testing.T) {
	harness.Alone(t).Expect(worker+`
worker p Always 'echo >>/d/runs; trap "touch /d/told" TERM; dd if=/dev/zero of=/big bs=1M count=5; until test -e /d/go; do sleep 0.1; done' \
  'resources: {limits: {ephemeral-storage: 1Mi}}' | apply
agent=$(lab agent pid)
deadline=$((SECONDS + 90))
until [[ -e told ]] || ((SECONDS > deadline)); do sleep 0.02; done
kill -KILL "$agent"
touch go
eventually test ! -e "/proc/$agent"
lab agent start
finished p Failed
field p '{.status.reason}{"\n"}'
wc -l <runs
`, "Evicted\n1")
}

// A stand-in for runc holds one step of the container's start until the agent has died and come back.
func TestAJobSurvivesTheAgentsDeathDuringItsStart(t *testing.T) {
	for name, tc := range map[string]struct{ step, victims, want string }{
		"the call goes on":          {"start", "$agent", "0 aborted\n0\nheld-job"},
		"an aborted call is redone": {"create", "$agent $(pgrep -P $agent -x sleep)", "1 aborted\n0\nheld-job"},
	} {
		t.Run(name, func(t *testing.T) {
			harness.Alone(t).Expect(worker+`
runc=$(command -v runc) agent=$(lab agent pid) log=`+harness.LogFile(harness.Name(), "containerd")+`
aborts() { grep -c 'StartContainer for.*context canceled' "$log" || true; }
before=$(aborts)
cp "$runc" real-runc
cat >slow-runc <<SH
#!/bin/bash
if [[ " \$* " == *" `+tc.step+` "* && ! -e $PWD/held ]] && grep -q held-job "/run/containerd/io.containerd.runtime.v2.task/k8s.io/\${@: -1}/config.json"; then
  touch $PWD/held
  until [[ -e $PWD/go ]]; do sleep 0.05; done
fi
exec $PWD/real-runc "\$@"
SH
chmod +x slow-runc
mount --bind slow-runc "$runc"
trap 'umount -l "$runc"' EXIT
worker p Never 'echo held-job >>/d/runs' | apply
eventually test -e held
kill -KILL `+tc.victims+`
eventually test ! -e "/proc/$agent"
lab agent start
sleep 2
touch go
finished p
echo "$(($(aborts) - before)) aborted"
field p '{.status.containerStatuses[0].restartCount}{"\n"}'
cat runs
k delete pod p --timeout=30s >/dev/null
`, tc.want)
		})
	}
}

func TestASandboxThatHasLostItsNetworkIsReplaced(t *testing.T) {
	harness.Alone(t).Expect(worker+`
worker p Always 'sleep 600' | apply
ready p
ip=$(field p '{.status.podIP}')
lab agent kill
for ns in /run/netns/*; do
  if nsenter --net="$ns" ip -o addr | grep -qF " $ip/"; then umount -l "$ns" && rm "$ns"; fi
done
lab agent start
await p '{.status.containerStatuses[0].restartCount}' 1
ready p
k exec p -- ip -o addr | grep -cF " $(field p '{.status.podIP}')/"
`, "1")
}

func TestAnInitContainerThatFailsInANewSandboxIsReported(t *testing.T) {
	harness.Shared(t).Expect(worker+`
{
  worker p OnFailure 'sleep 600'
  echo "  initContainers: [{name: i, image: $IMAGE, command: [mkdir, /d/once], volumeMounts: [{name: d, mountPath: /d}]}]"
} | apply
ready p
ctr tasks kill -s KILL "$(ctr containers ls -q "labels.\"io.kubernetes.pod.namespace\"==$NS,labels.\"io.cri-containerd.kind\"==sandbox")"
await p '{.status.initContainerStatuses[0].state.waiting.reason}' CrashLoopBackOff
rmdir once
ready p
field p '{.status.initContainerStatuses[0].state.terminated.reason} {.status.containerStatuses[0].restartCount}'
`, "Completed 1")
}

func TestAPopulatorThatHasLostItsStateStillTearsDown(t *testing.T) {
	harness.Alone(t).Expect(worker+`
worker p Always 'sleep 600' | sed 's/hostPath: {[^}]*}/emptyDir: {medium: Memory}/' | apply
ready p
folder=/var/lib/kubelet/pods/$(field p '{.metadata.uid}')
lab agent kill
rm /var/lib/kubelet/plugin-state/volume/local/awake
k delete pod p --wait=false >/dev/null
lab agent start
eventually test ! -e "$folder"
grep -c "$folder" /proc/self/mountinfo || true
`, "0")
}

func TestAResizeThatDoesNotFitStaysPendingAcrossARestart(t *testing.T) {
	harness.Alone(t).Expect(worker+`
worker p Always 'cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes >/d/limit; sleep 600' 'resources: {limits: {memory: 32Mi}}' >p.yaml
echo "  initContainers: [{name: i, image: $IMAGE, command: [sh, -c, 'until test -e /d/go; do sleep 0.1; done'], volumeMounts: [{name: d, mountPath: /d}]}]" >>p.yaml
apply <p.yaml
await p '{.status.initContainerStatuses[0].started}' true
lab agent kill
k patch pod p --subresource resize -p '{"spec": {"containers": [{"name": "c", "resources": {"requests": {"memory": "1Pi"}, "limits": {"memory": "1Pi"}}}]}}' >/dev/null
touch go
lab agent start
eventually test -s limit
cat limit
await p '{.status.conditions[?(@.type=="PodResizePending")].reason}' Infeasible
`, "33554432")
}

func TestHooksOutlastTheRuntime(t *testing.T) {
	harness.Alone(t).Expect(worker+`. `+harness.Script("faults.sh")+`
worker job Never 'sleep 600' 'lifecycle: {postStart: {exec: {command: [sh, -c, "touch /d/begun; until test -e /d/go; do sleep 0.1; done"]}}}' | apply
GRACE=60 worker p Always 'trap "echo term >>/d/log; exit" TERM; sleep 600 & wait' 'lifecycle: {preStop: {exec: {command: [sh, -c, "echo hook >>/d/log"]}}}' | apply
ready p
eventually test -e begun
meanwhile() { k delete pod p --wait=false >/dev/null; sleep 1; }
bounce containerd meanwhile
touch go
ready job
eventually grep -q term log
xargs <log
`, "hook term")
}

// store puts a manifest in place, given its name, a word to log at its start and more of its container. It takes 3 s to stop.
const store = worker + `
store() {
  GRACE=60 worker "$1" Always "trap \"sleep 3; echo flushed >>/d/$1; exit\" TERM; echo $2 >>/d/${LOG:-$1}; sleep 600 & wait" \
    "lifecycle: {preStop: {exec: {command: [sh, -c, 'touch /d/$1.told; until test -e /d/go; do sleep 0.1; done']}}}, ${3:-}" |
    sed "s/^metadata: {/&${META:-}/" >"$1.yaml"
  mv "$1.yaml" "$MANIFESTS/"
}
`

func TestAStaticPodStopsInGoodOrderAcrossARestart(t *testing.T) {
	harness.Alone(t).Expect(store+`
port='ports: [{containerPort: 80, hostPort: 8097}]'
store edited one
store removed one "$port"
ready edited-node1
ready removed-node1
store edited two
eventually test -e edited.told
lab agent kill
rm "$MANIFESTS/removed.yaml"
LOG=removed store heir two "$port"
touch go
sleep 1
lab agent start
for log in edited removed; do eventually grep -q two $log; xargs <$log; done
ls removed.told
`, "one flushed two\none flushed two\nremoved.told")
}

func TestAnEditUnderAFixedUIDOutlastsTheAgent(t *testing.T) {
	harness.Alone(t).Expect(store+`
put() { META="uid: $NS-$1, " store "$@"; }
for pod in during after kept; do put $pod one; done
for pod in during after kept; do ready $pod-node1; done
put during two
eventually test -e during.told
lab agent kill
put after two
touch go
lab agent start
for pod in during after; do
  eventually grep -q two $pod
  eventually eval 'field $pod-node1 "{.spec.containers[0].command}" | grep -q two'
done
cat during after kept | xargs
`, "one flushed two one flushed two one")
}

func TestAGracePeriodWaitsForTheRuntime(t *testing.T) {
	harness.Alone(t).Expect(worker+`. `+harness.Script("faults.sh")+`
slow() { GRACE=8 worker "$1" Always "trap \"sleep 3; echo flushed >>/d/$1; exit\" TERM; sleep 600 & wait" "${2:-}" | apply; ready "$1"; }
meanwhile() { k delete pod plain hooked --wait=false >/dev/null; sleep 9; }
frozen() { freeze "$(daemon_pid "$1")" "$2"; }
for fault in bounce frozen; do
  slow plain
  slow hooked 'lifecycle: {preStop: {exec: {command: [sh, -c, "echo hook >>/d/hooked"]}}}'
  $fault containerd meanwhile
  eventually eval '[[ -z $(k get pods -o name) ]]'
  cat plain hooked | xargs
  rm plain hooked
done
`, "flushed hook flushed\nflushed hook flushed")
}
