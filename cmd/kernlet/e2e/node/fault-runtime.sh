# Running pods are left alone while the runtime is killed or frozen, and what happened meanwhile is caught up.
. "$E2E/testdata/witness.sh"
waits_for_runtime() { kernlet explain late | grep -c 'container runtime to answer'; }
meanwhile() { touch crasher.crash; manifest late | apply; sleep $((2 * SLOWDOWN)); eventually waits_for_runtime; waits_for_runtime; }
bounce containerd meanwhile
ready late
eventually runs crasher 2
# Until the agent has asked for the runtime's status again, it counts the two outages as one.
sleep $((2 * SLOWDOWN))
freeze containerd sleep 15
steady
