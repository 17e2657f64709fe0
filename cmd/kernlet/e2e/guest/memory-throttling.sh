# With a throttling factor, memory.high lies between a container's request and its limit, and follows a resize.
. "$E2E/lab/cgroups.sh"
sed -i 's/^featureGates: {/&MemoryQoS: true, /' /etc/kubernetes/kubelet.yaml
configure 'pods { memory_throttling_factor = 0.5 }' 'memoryThrottlingFactor: 0.5'
pod burstable 'exec sleep 3600' '' 'resources: {requests: {memory: 32Mi}, limits: {memory: 64Mi}}'
pod guaranteed 'exec sleep 3600' '' 'resources: {limits: {cpu: 500m, memory: 64Mi}}'
for name in burstable guaranteed; do
  ready $name
  echo "$name: $(show "$(scope $name)" memory.high memory.max)"
done
k patch pod burstable --subresource resize -p '{"spec": {"containers": [{"name": "c", "resources": {"limits": {"memory": "96Mi"}}}]}}' >/dev/null
await burstable '{.status.containerStatuses[0].resources.limits.memory}' 96Mi
systemctl daemon-reload
echo "resized: $(show "$(scope burstable)" memory.high memory.max)"
