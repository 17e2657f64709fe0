# A pod is evicted when the whole node runs short of memory, though the pods together are far below their limit.
. "$E2E/lab/cgroups.sh"
available() {
  awk '$1 == "MemTotal:" {sum += $2 * 1024} $1 == "anon" || $1 == "file" {sum -= $2} $1 == "inactive_file" {sum += $2}
    END {printf "%d\n", sum / 2^20}' /proc/meminfo /sys/fs/cgroup/memory.stat
}
pod honest 'exec sleep 3600' '' 'resources: {requests: {memory: 32Mi}}'
pod hog 'until test -e /tmp/go; do sleep 1; done; fallocate -l 500M /m/fill; exec sleep 3600' \
  'volumes: [{name: m, emptyDir: {medium: Memory}}]' 'volumeMounts: [{name: m, mountPath: /m}]'
for name in honest hog; do ready $name; done
threshold=$(($(available) - 300)) group=$(slice hog)
sed -i "/memory.available/s/100Mi/${threshold}Mi/" "$CONFIG" /etc/kubernetes/kubelet.yaml
configure '' ''
systemctl daemon-reload
systemctl daemon-reexec
eventually k exec hog -- touch /tmp/go
finished hog Failed
field hog '{.status.reason}: {.status.message}{"\n"}' | cut -d. -f1
eventually test ! -e "$group"
echo "the kernel has its memory back: $(($(available) > threshold))"
echo "the pods' cgroup: $(grep '^oom_kill ' /sys/fs/cgroup/kubepods.slice/memory.events.local)"
field honest '{.status.phase}{"\n"}'
