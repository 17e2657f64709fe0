# An exec probe fails if its program is missing and sees the command's variables.
. "$E2E/testdata/worker.sh"
often="periodSeconds: 1, timeoutSeconds: $((5 * SLOWDOWN))"
worker missing Never 'sleep 9999' "livenessProbe: {exec: {command: [/no/such/program]}, $often, failureThreshold: 2}" | apply
worker named Always 'sleep 9999' "readinessProbe: {exec: {command: [test, '\$(URL)', '=', 'http://named']}, $often},
    env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: URL, value: 'http://\$(POD)'}]" | apply
ready named
finished missing Failed
field missing '{.status.containerStatuses[0].state.terminated.exitCode}{"\n"}'
