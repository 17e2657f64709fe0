# shellcheck shell=bash
# shellcheck disable=SC2034,SC2086,SC2154 # fixed paths; it shares variables with lab
# The back end whose node is a Debian guest under qemu: systemd, cgroup v2, AppArmor, swap, huge pages, two NUMA nodes
# and both IP families. qemu, the control plane and the registry run in the lab's namespaces, "outside" of it.
#
# KVM=1 uses /dev/kvm instead of emulation. GUEST_CPUS (2, even) and GUEST_MEMORY (4, in GiB) size the guest.
# SHARE lists more folders for it to see, separated by colons. The lab tells systemd not to restart the agent, so that
# a test can do things while it is down; RESTART=1 leaves the units to do as they say.

api_ip=10.77.0.254 registry_ip=10.77.0.254
export CGROUP_ROOT=/
checkout=${here%/cmd/kernlet/e2e/lab}
if [[ ${KVM:-} ]]; then export SLOWDOWN=${SLOWDOWN:-1}; else export SLOWDOWN=${SLOWDOWN:-5}; fi
export LAB_KUBECONFIG=$KUBECONFIG
# Only the guest has this folder, with the relay as kubectl and the programs that the units run.
[[ ${IN_LAB:-} != "$LAB" ]] || PATH=/opt/lab:/usr/local/bin:$PATH

install_node() {
  "$here/install" guest >"$dir/image"
  CGO_ENABLED=0 go -C "$here/.." build -ldflags='-s -w' -o "$dir/relay" ./relay
  qemu-img create -q -f qcow2 -F raw -b "$(cat "$dir/image")/disk" "$dir/disk"
  truncate -s 1G "$dir/swap"
  tr : '\n' <<<"$checkout:$(cat "$dir/bin"):${SHARE:-}" | grep . | sort -u >"$dir/shares"
}

# Nothing is forwarded, and there is no other link: no packet leaves the lab.
connect_node() {
  ip tuntap add tap0 mode tap
  ip addr add $api_ip/24 dev tap0
  ip addr add fd77::fe/64 dev tap0 nodad
  ip link set tap0 up
  daemon relay "$dir/relay" serve $api_ip:7000
}

start_node() {
  guest start
  "$here/lab" guest provision
}

enter_node() {
  enter_namespaces "$dir/relay" run $node_ip:7000 \
    env -u TMPDIR -u IN_LAB_NAMESPACES "IN_LAB=$LAB" "PATH=/opt/lab:/usr/local/bin:$PATH" "$@"
}

enter_outside() {
  [[ ${IN_LAB:-} != "$LAB" ]] || exec /opt/lab/relay run $api_ip:7000 env -u IN_LAB "IN_LAB_NAMESPACES=$LAB" "$@"
  enter_namespaces "$@"
}

guest() {
  case $1 in
  provision) if [[ ${IN_LAB:-} == "$LAB" ]]; then provision; else enter "$here/lab" guest "$1"; fi ;;
  start | cut | poweroff | reboot)
    if [[ ${IN_LAB_NAMESPACES:-} == "$LAB" ]]; then "$1_guest"; else enter_outside "$here/lab" guest "$1"; fi
    ;;
  *) usage ;;
  esac
}

on_guest() { (enter_node "$@") </dev/null; }
guest_gone() { [[ ! -e /proc/$(cat /run/qemu.pid) ]]; }
cut_guest() { kill -KILL "$(cat /run/qemu.pid)" && await guest_gone; }

# The order ends the relay too, perhaps before it has answered. qemu ends with the guest, also for a reboot.
poweroff_guest() { on_guest systemctl poweroff &>/dev/null & await guest_gone; }
reboot_guest() { on_guest systemctl reboot &>/dev/null & await guest_gone && start_guest; }

start_guest() {
  local image cpus=${GUEST_CPUS:-2} half=$((${GUEST_MEMORY:-4} * 512)) count=0 folder
  image=$(cat "$dir/image")
  # A newer processor's instructions are slower to emulate than the code that does without them.
  local machine=(-accel "tcg,thread=multi,tb-size=1024" -cpu Westmere)
  [[ ! ${KVM:-} ]] || machine=(-accel kvm -cpu host)
  # With fixed addresses (norandmaps), qemu translates each program once, and not at each start.
  # Clearing a transparent huge page, and the string instructions behind rep_good, are slow to emulate.
  # Without high-resolution timers, each Go program wakes at most once a tick, and not every 20 microseconds.
  local kernel=(root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off norandmaps nokaslr audit=0 tsc=reliable
    init_on_alloc=0 cryptomgr.notests transparent_hugepage=madvise clearcpuid=rep_good highres=off
    hugepages=32 "systemd.setenv=LAB=$LAB" "systemd.default_timeout_start_sec=$((90 * SLOWDOWN))")
  share() {
    machine+=(-virtfs "local,path=$1,mount_tag=share$((++count)),security_model=passthrough,multidevs=remap")
    kernel+=("systemd.mount-extra=share$count:$1:9p:msize=524288,$2")
  }
  # With a write-back cache (cache=mmap), 9p loses writes to a file that another process looks at meanwhile.
  share "${dir%/*}" cache=readahead
  share "$tools" cache=loose,ro
  while read -r folder; do share "$folder" cache=readahead; done <"$dir/shares"
  local usr=$tools/qemu/usr libraries
  libraries=$usr/lib/$(uname -m)-linux-gnu
  local qemu=("$libraries"/ld-linux-*.so.? --library-path "$libraries" "$usr/bin/qemu-system-x86_64"
    -L "$usr/share/qemu" -L "$usr/share/seabios")
  # shellcheck disable=SC2016
  daemon guest sh -c 'echo $$ >/run/qemu.pid; exec "$@"' sh "${qemu[@]}" -machine q35 -nodefaults -display none -no-reboot \
    "${machine[@]}" -smp "$cpus,sockets=2" -m $((2 * half)) \
    -object memory-backend-ram,id=ram0,size=${half}M -numa node,memdev=ram0,cpus=0-$((cpus / 2 - 1)) \
    -object memory-backend-ram,id=ram1,size=${half}M -numa node,memdev=ram1,cpus=$((cpus / 2))-$((cpus - 1)) \
    -kernel "$image/kernel" -initrd "$image/initrd" -append "${kernel[*]}" -serial stdio \
    -drive "file=$dir/disk,if=virtio,cache=unsafe" -drive "file=$dir/swap,format=raw,if=virtio,cache=unsafe" \
    -netdev tap,id=lan,ifname=tap0,script=no,downscript=no -device virtio-net-pci,netdev=lan,romfile= -device virtio-rng-pci
  await on_guest true
}

# provision installs the runtime and the agent as an operator would.
provision() {
  local unit file units=/etc/systemd/system
  install_agent
  ln -s relay /opt/lab/kubectl
  ln -s -t /usr/local/bin "$tools"/bin/{containerd,containerd-shim-runc-v2,ctr}
  ln -s "$tools/bin/runc-userns" /usr/local/bin/runc
  ln -s "$K8S_BIN/kubelet" /usr/bin/kubelet

  mkdir -p /etc/{containerd,cni/net.d} /var/lib/kubelet $units/{kernlet.service,kubelet.service,cri-containerd-.scope}.d
  cp -r "$dir/etc" /etc/kubernetes
  printf '127.0.0.1 localhost\n::1 localhost\n%s %s\n' "$node_ip" "$node" >/etc/hosts
  ln -sf kubernetes/resolv.conf /etc/resolv.conf
  printf 'net.ipv4.ip_forward=1\nnet.ipv6.conf.all.forwarding=1\n' >/etc/sysctl.d/lab.conf
  sysctl -qp /etc/sysctl.d/lab.conf
  sed "s|@HANDLER@|${RUNTIME_HANDLER:-runc}|" "$here/guest/containerd.toml" >/etc/containerd/config.toml
  jq '.plugins[0].ipam |= (.ranges += [[{subnet: "fd78::/64"}]] | .routes += [{dst: "::/0"}])' \
    "$here/cni.conflist" >/etc/cni/net.d/10-lab.conflist
  # host-local does not sync its files. A power cut would leave them empty, and no agent could free those addresses.
  mkdir -p /var/lib/cni && chattr +S /var/lib/cni
  if [[ -e /etc/kubernetes/kubelet.yaml ]]; then
    sed -i -e 's/cgroupfs/systemd/' -e '/^oomScoreAdj/d' -e '$a failSwapOn: false' /etc/kubernetes/kubelet.yaml
    [[ $(cat "$dir/agent") != kubelet ]] || ln -s /etc/kubernetes/kubelet.yaml /var/lib/kubelet/config.yaml
  fi

  for file in "$here"/guest/units/*.{service,socket} "$checkout/configs/kernlet.service"; do
    sed "s|@DIR@|$dir|" "$file" >"$units/${file##*/}"
  done
  # The lab's pause container ignores SIGTERM, which would hold up each reboot for 90 s.
  printf '[Scope]\nTimeoutStopSec=5\n' >$units/cri-containerd-.scope.d/90-lab.conf
  cp "$here/guest/units/10-kubeadm.conf" $units/kubelet.service.d/
  for unit in kernlet kubelet; do
    sed "s|@DIR@|$dir|" "$here/guest/units/agent.conf" >$units/$unit.service.d/90-lab.conf
    [[ ${RESTART:-} ]] || echo Restart=no >>$units/$unit.service.d/90-lab.conf
  done
  [[ ! $(cat "$dir/agent") =~ ^(kubelet|kernlet)$ ]] || systemctl --quiet --no-reload enable "$(cat "$dir/agent")"
  systemctl --quiet enable --now containerd outside@{"$registry_port",6443}.socket
  set_up_images
  sync
}

install_agent() { cp --remove-destination -t /usr/local/bin "$(cat "$dir/bin")"/kernlet{,-plugins}; }
agent_unit() { if [[ $(<"$dir/agent") == kubelet ]]; then echo kubelet; else echo kernlet; fi; }
agent_pid() { systemctl show --property MainPID --value "$(agent_unit)" | grep -vx 0; }
start_agent() { systemctl start "$1"; }
stop_agent() { systemctl stop "$(agent_unit)"; }
