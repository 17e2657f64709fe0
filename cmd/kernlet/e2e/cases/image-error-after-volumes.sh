# A status shows an image's error only once the pod has its volumes and its address.
apply <<YAML
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  nodeName: node1
  automountServiceAccountToken: false
  volumes: [{name: v, configMap: {name: late}}]
  containers: [{name: c, image: 'localhost:5000/absent:1', imagePullPolicy: Never, volumeMounts: [{name: v, mountPath: /v}]}]
YAML
show() { k get pod p -o json | jq -r '.status | "\(.containerStatuses[0].state.waiting.reason), address: \(.podIP != null)"'; }
eventually eval 'k get events --field-selector reason=FailedMount -o name | grep .'
await p '{.status.containerStatuses[0].name}' c
show
k create configmap late >/dev/null
await p '{.status.containerStatuses[0].state.waiting.reason}' ErrImageNeverPull
show
