# A checkpoint is an archive with the container's memory, in a folder that only root can open. The container runs on.
. "$E2E/lab/cgroups.sh"
pod p 'exec sleep 3600'
ready p
post() {
  curl -sk -X POST --cert /etc/kubernetes/pki/admin.crt --key /etc/kubernetes/pki/admin.key -o answer -w '%{http_code}\n' \
    "https://node1:10250/checkpoint/$NS/$1"
}
post p/absent
post "p/c?timeout=$((60 * SLOWDOWN))"
archive=$(jq -r '.items[0]' answer) || { cat answer >&2; false; }
sed -E 's/-[0-9]{4}-.*Z\.tar$/-TIME.tar/' <<<"$archive"
stat -c %a "${archive%/*}"
tar -tf "$archive" | grep -E '^(checkpoint/pages-1.img|spec.dump)$' | sort
rm "$archive"
k exec p -- echo running
field p '{.status.containerStatuses[0].restartCount}{"\n"}'
