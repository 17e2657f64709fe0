package node

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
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

// resolved is false while node has the addresses of the API server's copy, which a reboot may have changed, and the
// address source has yet to answer or fail.
func (f *facts) resolved(node *v1.Node) bool {
	return f.addressingFails || f.addressing != nil && slices.Equal(node.Status.Addresses, f.addressing.Addresses)
}

func (m *Manager) resolvedNode() (node *v1.Node, resolved bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.Node(), m.facts.resolved(m.Node())
}

// WatchResolved is Watch, but leaves out a node whose addresses the address source has not been asked about.
func (m *Manager) WatchResolved(ctx context.Context, changed func(*v1.Node)) {
	m.Watch(ctx, func(*v1.Node) {
		if node, resolved := m.resolvedNode(); resolved {
			changed(node)
		}
	})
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
	m.repeat(ctx, "finding the node's addresses", m.addressesDue, func(ctx context.Context) (time.Duration, error) {
		var current []v1.NodeAddress
		if stored := m.storedNode(); stored != nil {
			current = stored.Status.Addresses
		}
		answer, err := m.options.Addresses(ctx, slices.Clone(current))
		m.update(func(f *facts) bool {
			changed := f.addressingFails != (err != nil)
			if f.addressingFails = err != nil; err == nil {
				changed = changed || !reflect.DeepEqual(f.addressing, &answer) || !slices.Equal(f.addressedFrom, current)
				f.addressing, f.addressedFrom = &answer, current
			}
			return changed
		})
		return addressPeriod, err
	})
}
