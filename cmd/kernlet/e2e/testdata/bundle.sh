# The steps of bundle_test.go.

prepare_secrets() {
  cp /etc/kubernetes/resolv.conf PLANTED-plugin-config
  printf '#!/bin/sh\necho "cannot log in with $LOGIN" >&2\nexit 1\n' >provider
  chmod +x provider
  cat >providers.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
- {name: provider, matchImages: ["localhost:5000"], defaultCacheDuration: 1h,
   apiVersion: credentialprovider.kubelet.k8s.io/v1, env: [{name: LOGIN, value: PLANTED-provider-env}]}
YAML
}

# talker NAME is a pod whose probe prints all that it has been given, and one secret that the agent has never seen.
talker() {
  apply <<YAML
apiVersion: v1
kind: Pod
metadata: {name: $1}
spec:
  terminationGracePeriodSeconds: 0
  imagePullSecrets: [{name: registry}]
  volumes: [{name: files, secret: {secretName: files}}]
  containers:
  - name: c
    image: $IMAGE
    imagePullPolicy: Always
    command: [sleep, "600"]
    volumeMounts: [{name: files, mountPath: /files}]
    env:
    - {name: S_LITERAL, value: PLANTED-literal-$1}
    - {name: S_SECRET, valueFrom: {secretKeyRef: {name: variables, key: password}}}
    readinessProbe:
      exec:
        command:
        - sh
        - -c
        - env | grep S_; echo PLANTED-own | base64; cat /files/* /var/run/secrets/*/*/token; false
YAML
}

logged() { grep -q -e "$1" "$LOGS/agent.log"; }
explains() { kernlet explain "$NS/$1" >explained && grep -q -e "$2" explained; }

# Each wait shows that the agent does repeat a secret there, so that its absence from the bundle means something.
plant_secrets() {
  k create secret generic variables --from-literal=password=PLANTED-secret-env
  k create secret generic files --from-literal=file=PLANTED-secret-volume --from-literal=path=/PLANTED-secret-path
  k create secret docker-registry registry --docker-server=localhost:5000 --docker-username=alice \
    --docker-password=PLANTED-registry
  talker talker
  talker gone
  apply <<YAML
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: crasher}
  spec:
    containers:
    - name: c
      image: $IMAGE
      command: [sh, -c, "echo PLANTED-last-words; exit 3"]
      terminationMessagePolicy: FallbackToLogsOnError
    - name: missing
      image: $IMAGE
      command: ["\$(PROGRAM)"]
      env: [{name: PROGRAM, valueFrom: {secretKeyRef: {name: variables, key: password}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: unquoted}
  spec:
    volumes:
    - {name: files, secret: {secretName: files}}
    - {name: data, hostPath: {path: /PLANTED-secret-path, type: Directory}}
    - {name: more, hostPath: {path: /PLANTED-literal-path, type: Directory}}
    containers:
    - name: c
      image: $IMAGE
      env: [{name: DIR, value: /PLANTED-literal-path}]
      volumeMounts: [{name: files, mountPath: /files}, {name: data, mountPath: /data}, {name: more, mountPath: /more}]
YAML
  echo '{apiVersion: v1, kind: Pod, metadata: {name: broken}, spec: {restartPolicy: PLANTED-manifest}}' \
    >"$MANIFESTS/broken.yaml"
  eventually explains talker PLANTED-secret-volume
  eventually explains gone PLANTED-literal-gone
  k delete pod gone
  eventually explains unquoted PLANTED-secret-path
  for secret in literal-talker secret-env literal-path provider-env url-path; do
    eventually logged "PLANTED-$secret"
  done
  eventually explains crasher 'executable file not found'
  # The exit code shows only during a back-off, and the first is too short to be sure of.
  eventually eval '(($(field crasher "{.status.containerStatuses[0].restartCount}") >= 2))'
  eventually explains crasher PLANTED-last-words
}

# generated_secrets prints a piece of the pod's token and of each of the node's keys.
generated_secrets() {
  k exec talker -- sh -c 'cat /var/run/secrets/*/*/token' | cut -d. -f2 | cut -c1-40
  kubectl --kubeconfig /etc/kubernetes/kubelet.conf config view --raw --flatten \
    -o 'jsonpath={.users[0].user.client-key-data}' | base64 -d | sed -n 3p
  sed -n 3p /var/lib/kubelet/pki/kubelet.key
}

bundle_without_runtime() {
  sed 's|/run/containerd/containerd.sock|/run/nowhere.sock|' "$CONFIG" >waiting.hcl
  kernlet run --config waiting.hcl 2>waiting.log &
  trap 'kill $!; wait' EXIT
  eventually grep 'cannot reach the container runtime' waiting.log
  kernlet support-bundle waiting.tar.gz
}
