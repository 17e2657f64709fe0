# shellcheck shell=bash
# Faults for the lab's own daemons. Inside the lab, no other process can be seen.

# daemon_pid containerd|kube-apiserver|kube-scheduler|kube-controller
daemon_pid() { pgrep -o -x "$1"; }

# revive DAEMON [COMMAND...] kills it, runs the command while it is down, and starts it again as it was.
revive() {
  local pid line log
  pid=$(daemon_pid "$1")
  mapfile -d '' line <"/proc/$pid/cmdline"
  log=$(readlink "/proc/$pid/fd/1")
  kill -KILL "$pid"
  while [[ -e /proc/$pid ]]; do sleep 0.05; done
  "${@:2}"
  setsid -f "${line[@]}" </dev/null >>"$log" 2>&1
}

# bounce containerd|kube-apiserver [COMMAND...] revives it, and returns once it answers.
bounce() {
  revive "$@"
  if [[ $1 == containerd ]]; then
    eventually ctr version
    return
  fi
  eventually kubectl get --raw /readyz
  # These back off for up to a minute, in which no pod would be scheduled and no namespace set up.
  revive kube-scheduler
  revive kube-controller
}

# freeze PID COMMAND... stops a process for as long as the command takes.
freeze() {
  local status=0
  kill -STOP "$1"
  "${@:2}" || status=$?
  kill -CONT "$1"
  return $status
}
