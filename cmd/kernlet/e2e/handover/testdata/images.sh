# The steps of TestPrivateImagesStayPrivate. The registry takes any login, but an agent cannot know that.
export CONTAINER_RUNTIME_ENDPOINT=unix:///run/containerd/containerd.sock
with_login='{"spec": {"imagePullSecrets": [{"name": "login"}]}}'

# pull_privately NAME has the running agent pull a new image with a pod's Secret.
pull_privately() {
  local image=localhost:5000/$1:1
  k get secret login &>/dev/null ||
    k create secret docker-registry login --docker-server localhost:5000 --docker-username u --docker-password p
  echo "$1" >"$1"
  lab image "$image" "$PWD/$1"
  ctr images push --plain-http "$image"
  eventually crictl rmi "$image"
  k run "$1" --image "$image" --restart Never --overrides "$with_login" -- true
  finished "$1"
  k delete pod "$1"
}

# try_images NAME... prints what becomes of a pod with the Secret, and of one without, if neither may pull.
try_images() {
  local name run
  for name in "$@"; do
    run=(--image "localhost:5000/$name:1" --image-pull-policy Never --restart Never)
    k run owner "${run[@]}" --overrides "$with_login" -- true >/dev/null
    k run stranger "${run[@]}" -- true >/dev/null
    echo "$name: $(outcome owner) $(outcome stranger)"
    k delete pod owner stranger >/dev/null
  done
}

outcome() {
  decided() { field "$1" '{.status.containerStatuses[0].state.*.reason}' | grep -vx ContainerCreating; }
  eventually decided "$1"
  decided "$1"
}
