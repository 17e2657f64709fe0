# An agent that restarts while the API server is down runs static pods, and disturbs no healthy pod.
# A container that exits meanwhile is restarted once.
. "$E2E/testdata/witness.sh"
meanwhile() {
  lab agent kill
  lab agent start
  put late
  eventually runs late 1
  eventually eval 'kernlet explain late | grep "running and ready"'
  rm "$MANIFESTS/late.yaml"
  eventually test -e late.stopped
  eventually eval 'kernlet pods >listed && ! grep late-node1 listed'
  touch crasher.crash
}
bounce kube-apiserver meanwhile
eventually runs crasher 2
await crasher '{.status.containerStatuses[0].restartCount}' 1
steady
k get pods -o name | xargs
