# The path /metrics/cadvisor has the series of the node, of a pod and of its container.
. "$E2E/testdata/upkeep.sh"
run p 'dd if=/dev/zero of=/dev/shm/fill bs=1M count=8; timeout 1 sh -c "while :; do :; done"; ping -c 1 -W 1 10.77.0.1' '' \
  'resources: {limits: {cpu: 200m, memory: 64Mi}}'
worked p
sleep 2 # another script's scrape may have left readings from before the work
node metrics/cadvisor >all
grep -q '^container_cpu_usage_seconds_total{.*id="/",' all
grep -qx 'container_scrape_error 0' all
grep "namespace=\"$NS\"" all >series
value() { grep "^container_$1{" series | grep -F "${2:-container=\"c\"}" | awk '{printf "%.0f", $2 * '"${3:-1}"'}'; }
(($(value memory_working_set_bytes) > 8000000 && $(value memory_working_set_bytes 'container=""') > 8000000))
(($(value cpu_usage_seconds_total '' 1000) > 10 && $(value cpu_cfs_throttled_periods_total) > 0 && $(value threads) > 0))
(($(value network_transmit_packets_total 'interface="eth0"') > 0))
echo "$(value spec_memory_limit_bytes) $(value spec_cpu_quota) $(value spec_cpu_period)"
