# The tests poll files that are still being written, in a folder that the host shares with the guest. No line is lost.
for _ in 1 2 3; do
  : >lines
  for n in $(seq 300); do echo "$n"; done >>lines &
  while kill -0 $! 2>/dev/null; do test -s lines || true; : <lines; done
  wait $!
  seq 300 | cmp - lines && echo whole
done
