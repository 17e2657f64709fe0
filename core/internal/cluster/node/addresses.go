package node

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Neither a cloud nor DHCP announces a new address.
const addressPeriod = time.Minute

// AddressSource finds the node's addresses, given those that its Node object has.
type AddressSource func(ctx context.Context, current []v1.NodeAddress) (Addressing, error)

// Addressing is an AddressSource's answer. Taints and ProviderID apply at registration only.
type Addressing struct {
	Addresses         []v1.NodeAddress
	Annotations       map[string]string
	RemoveAnnotations []string
	Labels            map[string]string
	Taints            []v1.Taint
	ProviderID        string
}

// HostIPs returns the node's primary address and, if it has one, an address of the other family.
func (m *Manager) HostIPs() []string { return hostIPs(m.Node().Status.Addresses) }

// WatchResolved is Watch, but begins once the address source has been asked. Until then the node has the addresses of
// the API server's copy, which a reboot may have changed.
func (m *Manager) WatchResolved(ctx context.Context, changed func(*v1.Node)) {
	select {
	case <-m.resolved:
		m.Watch(ctx, changed)
	case <-ctx.Done():
	}
}

// WatchHostIPs calls changed whenever HostIPs gives other addresses than before, until ctx ends.
func (m *Manager) WatchHostIPs(ctx context.Context, changed func()) {
	var last []string
	m.Watch(ctx, func(*v1.Node) {
		if ips := m.HostIPs(); !slices.Equal(ips, last) {
			last = ips
			changed()
		}
	})
}

func hostIPs(addresses []v1.NodeAddress) (ips []string) {
	var primary netip.Addr
	for _, kind := range []v1.NodeAddressType{v1.NodeInternalIP, v1.NodeExternalIP} {
		for _, address := range addresses {
			ip, err := netip.ParseAddr(address.Address)
			switch {
			case err != nil || address.Type != kind:
			case ips == nil:
				primary, ips = ip, []string{ip.String()}
			case ip.Is4() != primary.Is4():
				return append(ips, ip.String())
			}
		}
	}
	return ips
}

// watchAddresses keeps the last good answer while the source fails.
func (m *Manager) watchAddresses(ctx context.Context) {
	resolved := sync.OnceFunc(func() { close(m.resolved) })
	m.repeat(ctx, "finding the node's addresses", m.addressesDue, func(ctx context.Context) (time.Duration, error) {
		defer resolved()
		var current []v1.NodeAddress
		if stored := m.storedNode(); stored != nil {
			current = stored.Status.Addresses
		}
		answer, err := m.options.Addresses(ctx, slices.Clone(current))
		if err != nil {
			return 0, err
		}
		m.update(func(f *facts) bool {
			changed := !reflect.DeepEqual(f.addressing, &answer) || !slices.Equal(f.addressedFrom, current)
			f.addressing, f.addressedFrom = &answer, current
			return changed
		})
		return addressPeriod, nil
	})
}
