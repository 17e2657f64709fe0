# A pod cannot have more processes than the node's limit for each pod, and its neighbour is untouched.
. "$E2E/lab/cgroups.sh"
configure 'pods { pid_limit = 32 }' 'podPidsLimit: 32'
pod forker '(for i in $(seq 50); do sleep 3600 & done) 2>&1; exec sleep 3600'
pod neighbour 'exec sleep 3600'
ready forker
ready neighbour
eventually eval 'k logs forker | grep fork'
k logs forker
systemctl daemon-reload
systemctl daemon-reexec
show "$(slice forker)" pids.max pids.peak
k exec neighbour -- echo "the neighbour can fork"
