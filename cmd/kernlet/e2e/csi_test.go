package e2e

import (
	"regexp"
	"testing"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

// The drivers are named after the test's namespace, so that tests can share the node.
// Those that do not kill the agent pass with AGENT=kubelet too.
const csiHelpers = `
# driver SPEC makes the CSIDriver.
driver() { apply <<<"{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: $NS}, spec: {$1}}"; }
# disk NAME [CSI_FIELDS] [MODE] makes a volume of the staging driver, with its PersistentVolume.
disk() {
  mkdir -p $1/files && truncate -s 1M $1/disk
  pv $1 "csi: {driver: $NS, volumeHandle: $1, ${2:-}}" ${3:-}
}
calls() { jq -r --arg id $1 'select(.request.volumeId == $id and .call != "NodeGetVolumeStats") | .call' journal | sed 's/Node//; s/Volume//' | xargs; }
last() { jq -Scs --arg call $1 "map(select(.call == \$call)) | last.request | $2" journal; }
in_use() { kubectl get node node1 -o 'jsonpath={.status.volumesInUse}' | grep -o "$NS^[^\"]*"; }
nothing_left() { ! grep "kubernetes.io.csi.*$NS" /proc/self/mountinfo && ! in_use && ! ls -d /var/lib/kubelet/plugins/kubernetes.io/csi/{$NS/*,volumeDevices/*/$NS-*} | grep .; }
`

// startCSI runs one of the test drivers until the test's pods have gone.
func startCSI(t *testing.T, n *harness.Node, program string) {
	t.Helper()
	n.Start("exec " + n.Build("csi/"+program) + " $NS $PWD")
	t.Cleanup(func() {
		n.Sh(`rm -f hang.* fail.* late.*
			k delete statefulsets,pods --all --timeout=60s
			kubectl delete --ignore-not-found csidriver/$NS storageclass/$NS
			rm -f /var/lib/kubelet/plugins_registry/$NS-reg.sock
			umount -q inmemfs || true`)
	})
}

func TestStagingDriverPassesCSISanity(t *testing.T) {
	n := harness.Shared(t)
	// csi-sanity wants a name that ends with a letter.
	n.Start("exec " + n.Build("csi/staging") + " $NS.test $PWD")
	t.Cleanup(func() { n.Sh(`rm -f /var/lib/kubelet/plugins_registry/$NS.test-reg.sock`) })
	report := n.Sh(`socket=/var/lib/kubelet/plugins/$NS.test/csi.sock
		eventually test -S $socket
		go -C ` + harness.Root() + `/cmd/kernlet/e2e tool csi-sanity --ginkgo.no-color --csi.endpoint=$socket \
		  --csi.mountdir=$PWD/target --csi.stagingdir=$PWD/stage --csi.testvolumesize=1048576`)
	if !regexp.MustCompile(`SUCCESS! -- [1-9]\d+ Passed \| 0 Failed`).MatchString(report) {
		t.Error(report)
	}
}

func TestCSIStagesOnceForTwoPods(t *testing.T) {
	n := harness.Shared(t)
	startCSI(t, n, "staging")
	volumeScript(t, n, csiHelpers+`
		driver 'attachRequired: false, podInfoOnMount: true'
		k create secret generic login --from-literal=word=opensesame >/dev/null
		secret="{name: login, namespace: $NS}"
		disk shared "fsType: ext4, volumeAttributes: {tier: gold}, nodeStageSecretRef: $secret, nodePublishSecretRef: $secret" && claim shared
		pod writer "$(uses shared)" 'securityContext: {fsGroup: 2000}' && ready writer
		pod reader 'persistentVolumeClaim: {claimName: shared, readOnly: true}' && ready reader
		kubectl get csinode node1 -o json | jq -Sc --arg name $NS '.spec.drivers[] | select(.name == $name)'
		kubectl get nodes -l $NS/rack=r1 -o name
		k exec writer -- sh -c 'echo hello >/v/file; stat -c %a:%g /v'
		last NodeStageVolume '{secrets, volumeContext, volumeCapability}'
		last NodePublishVolume '{secrets, readonly, context: .volumeContext | del(."csi.storage.k8s.io/pod.uid")}'
		remove writer
		k exec reader -- cat /v/file
		remove reader
		eventually nothing_left
		calls shared`, `
{"allocatable":{"count":7},"name":"NS","nodeID":"machine-1","topologyKeys":["NS/rack"]}
node/node1
2775:2000
{"secrets":{"word":"opensesame"},"volumeCapability":{"accessMode":{"mode":"SINGLE_NODE_WRITER"},"mount":{"fsType":"ext4"}},"volumeContext":{"tier":"gold"}}
{"context":{"csi.storage.k8s.io/ephemeral":"false","csi.storage.k8s.io/pod.name":"reader","csi.storage.k8s.io/pod.namespace":"NS","csi.storage.k8s.io/serviceAccount.name":"default","tier":"gold"},"readonly":true,"secrets":{"word":"opensesame"}}
hello
Stage Publish Publish Unpublish Unpublish Unstage`)
}

// The test plays the external resizer's part.
func TestCSIBlockExpansionAndEphemeralClaim(t *testing.T) {
	n := harness.Shared(t)
	startCSI(t, n, "staging")
	volumeScript(t, n, csiHelpers+`
		driver 'attachRequired: false'
		apply <<<"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: $NS, allowVolumeExpansion: true}"
		disk p-v '' Block
		pod p "ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], volumeMode: Block, storageClassName: $NS,
		  resources: {requests: {storage: 1Mi}}}}}" '' 'volumeDevices: [{name: v, devicePath: /dev/disk}]'
		ready p
		k exec p -- sh -c 'echo raw | dd of=/dev/disk conv=fsync 2>/dev/null; blockdev --getsize64 /dev/disk'
		head -n 1 p-v/disk

		k patch pvc p-v -p '{"spec": {"resources": {"requests": {"storage": "2Mi"}}}}' >/dev/null
		kubectl patch pv $NS-p-v -p '{"spec": {"capacity": {"storage": "2Mi"}}}' >/dev/null
		k patch pvc p-v --subresource=status -p '{"status": {"allocatedResources": {"storage": "2Mi"}, "allocatedResourceStatuses": {"storage": "NodeResizePending"},
		  "conditions": [{"type": "FileSystemResizePending", "status": "True"}]}}' >/dev/null
		k annotate pod p poke=1 >/dev/null
		k wait --for='jsonpath={.status.capacity.storage}=2Mi' --timeout=100s pvc/p-v >/dev/null
		k get pvc p-v -o json | jq -c '.status | {conditions, allocatedResourceStatuses}'
		k exec p -- blockdev --getsize64 /dev/disk
		remove p
		eventually nothing_left
		echo "loop devices: $(losetup --associated p-v/disk | wc -l)"`,
		"1048576\nraw\n"+`{"conditions":null,"allocatedResourceStatuses":null}`+"\n2097152\nloop devices: 0")
}

func TestCSIInlineVolumeWaitsForItsDriver(t *testing.T) {
	n := harness.Shared(t)
	n.Sh(volumeHelpers + csiHelpers + `
		driver 'attachRequired: false, podInfoOnMount: true, volumeLifecycleModes: [Ephemeral], tokenRequests: [{audience: issuer}]'
		pod p "csi: {driver: $NS, readOnly: true, volumeAttributes: {colour: red}}" 'securityContext: {fsGroup: 2000}'
		eventually said p FailedMount $NS`)
	startCSI(t, n, "inline")
	volumeScript(t, n, `
		ready p
		k exec p -- cat /v/tls.crt | openssl x509 -noout -subject -nameopt RFC2253
		k exec p -- cat /v/told.json >told
		jq -c '[.volumeMountGroup, .volumeContext.colour]' told
		jq '{apiVersion: "authentication.k8s.io/v1", kind: "TokenReview", spec: {audiences: ["issuer"],
		  token: (.volumeContext."csi.storage.k8s.io/serviceAccount.tokens" | fromjson.issuer.token)}}' told |
		  kubectl create -f - -o 'jsonpath={.status.user.username}{"\n"}'
		remove p
		echo "volumes left: $(ls inmemfs | wc -l)"`, "subject=CN=p\n[\"2000\",\"red\"]\nsystem:serviceaccount:NS:default\nvolumes left: 0")
}

func TestCSIFaultsHoldUpOnlyTheirOwnPod(t *testing.T) {
	n := harness.Shared(t)
	startCSI(t, n, "staging")
	volumeScript(t, n, csiHelpers+`
		driver 'attachRequired: false'
		touch hang.NodeStageVolume.hung late.NodePublishVolume.late fail.NodeUnpublishVolume.stuck
		for name in hung late stuck; do disk $name && claim $name && pod $name "$(uses $name)"; done
		ready stuck
		k exec stuck -- sh -c 'echo kept >/v/file'
		k delete pod stuck --wait=false >/dev/null
		eventually eval 'calls stuck | grep "Unpublish Unpublish"'
		cat stuck/files/file
		rm fail.*

		eventually said late FailedMount 'told to be late'
		remove late
		field hung '{.status.phase}{"\n"}'
		rm hang.*
		ready hung && remove hung
		eventually nothing_left
		calls late | xargs -n 1 | uniq | xargs`, "kept\nPending\nStage Publish Unpublish Unstage")
}

// The real controller asks for the attachment, and the test plays the external attacher's part.
func TestCSIStatefulSetSurvivesCrashes(t *testing.T) {
	n := harness.Alone(t)
	startCSI(t, n, "staging")
	volumeScript(t, n, csiHelpers+`
		driver 'attachRequired: true'
		disk data-db-0
		apply <<<"{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
		  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], storageClassName: $NS, resources: {requests: {storage: 1Mi}}}}],
		  template: {metadata: {labels: {app: db}}, spec: {terminationGracePeriodSeconds: 1,
		    containers: [{name: c, image: $IMAGE, command: [sleep, '600'], volumeMounts: [{name: data, mountPath: /v}]}]}}}}"
		pending() { kubectl get volumeattachments -o json | jq -er --arg d $NS '.items[] | select(.spec.attacher == $d and (.status.attached | not)).metadata.name'; }
		attach() { kubectl patch volumeattachment $(pending) --subresource=status --type=merge -p '{"status": {"attached": true, "attachmentMetadata": {"lun": "3"}}}'; }
		running() { attach || true; is db-0 '{.status.containerStatuses[0].ready}' true; }
		eventually pending && eventually in_use
		echo "before the attachment: $(in_use), calls: $(cat journal 2>/dev/null | wc -l)"
		eventually running
		last NodeStageVolume .publishContext
		k exec db-0 -- sh -c 'echo precious >/v/file'
		node stats/summary | jq -c '.pods[].volume[] | select(.pvcRef) | [.name, .pvcRef.name, .capacityBytes]'

		record=/var/lib/kubelet/pods/$(field db-0 '{.metadata.uid}')/volumes/kubernetes.io~csi/$NS-data-db-0/vol_data
		kill -KILL $(populators); lab agent kill
		truncate -s 9 $record.json $record.spare.json
		lab agent start
		eventually k exec db-0 -- cat /v/file
		eventually grep '"kernletPublished":"yes"' $record.json
		kill -KILL $(populators)
		echo "after the crashes: $(in_use), restarts: $(field db-0 '{.status.containerStatuses[0].restartCount}'), undone: $(calls data-db-0 | grep -c Un)"
		remove db-0
		eventually running
		k exec db-0 -- cat /v/file

		lab agent kill
		truncate -c -s 9 /var/lib/kubelet/pods/*/volumes/kubernetes.io~csi/$NS-data-db-0/vol_data.json
		k delete statefulset db >/dev/null && k delete pod db-0 --force --ignore-not-found 2>/dev/null >&2
		lab agent start
		eventually nothing_left
		`+tablesEmpty+`
		eventually eval '! ls /var/lib/kubelet/pods | grep .'
		cat data-db-0/files/file`, `
before the attachment: NS^data-db-0, calls: 0
{"lun":"3"}
["data","data-db-0",1048576]
after the crashes: NS^data-db-0, restarts: 0, undone: 0
precious
precious`)
}
