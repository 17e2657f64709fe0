# Every thread of the agent has a timer slack of 250 µs, which saves wake-ups, and its plugins inherit that.
slacks() { while read -r id; do cat "/proc/${id##*/}/timerslack_ns"; done | sort -u; }
echo "agent: $(printf '%s\n' "/proc/$(lab agent pid)/task/"* | slacks)"
echo "plugins: $(kernlet plugins -o json | jq -r '.[] | select(.pid > 0 and .kind == "dns") | .pid' | slacks)"
