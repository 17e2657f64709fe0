package kubelet

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/kernlet/kernlet/core/config"
)

// Configz returns the body of /configz. Under kubeletconfig it has what tools read from a kubelet,
// as far as kernlet has such a setting, and under kernlet every HCL key.
func Configz(c *config.Config) json.RawMessage {
	kubelet, own := &tree{}, &tree{}
	for block, keys := range c.Values() {
		for key := range keys {
			value, _ := c.JSON(block + "." + key) // the config itself named the key
			own.put(block+"."+key, value)
		}
	}
	for _, s := range table() {
		switch {
		case s.field == "":
		case s.key != "" && s.apply == nil && s.shape != priorities:
			value, _ := c.JSON(s.key) // a test checks the table's keys
			kubelet.put(s.field, value)
		case len(s.harmless) > 0 && s.shape == boolean:
			kubelet.put(s.field, json.RawMessage(s.harmless[0]))
		case len(s.harmless) > 0:
			kubelet.put(s.field, marshal(s.harmless[0]))
		}
	}
	for field, key := range map[string]string{
		"kubeletCgroups": "node.agent_cgroup", "qosReserved": "node.qos_reserved",
		"httpCheckFrequency": "static_pods.url_check_period", "streamingConnectionIdleTimeout": "server.stream_idle_timeout",
		"preloadedImagesVerificationAllowlist": "images.verification_allowlist",

		"registryBurst": "images.pull_burst", "kubeAPIBurst": "cluster.api_burst", "eventBurst": "cluster.event_burst",
		"evictionHard": "eviction.hard", "evictionSoft": "eviction.soft",
		"evictionSoftGracePeriod": "eviction.soft_grace_period", "evictionMinimumReclaim": "eviction.minimum_reclaim",
	} {
		value, _ := c.JSON(key)
		kubelet.put(field, value)
	}
	kubelet.put("containerRuntimeEndpoint", marshal(c.Runtime.Endpoint))
	kubelet.put("nodeLeaseDurationSeconds", marshal(int(c.Cluster.LeaseDuration.Seconds())))
	kubelet.put("authorization.mode",
		marshal(map[string]string{"webhook": "Webhook", "always_allow": "AlwaysAllow"}[c.Server.Authorization]))
	putWord := func(field, own string, words []string) {
		kubelet.put(field, marshal(words[max(slices.Index(words, own)-1, 0)]))
	}
	putWord("imagePullCredentialsVerificationPolicy", c.Images.CredentialsVerification, verificationPolicies())
	putWord("memorySwap.swapBehavior", c.Pods.Swap, swapBehaviors())
	putWord("memoryReservationPolicy", strconv.FormatBool(c.Pods.ProtectMemory), reservationPolicies())
	if factor := c.Pods.MemoryThrottlingFactor; factor > 0 {
		kubelet.put("memoryThrottlingFactor", marshal(factor))
	}
	for field, word := range managerPolicies(c) {
		kubelet.put(field, marshal(word))
	}
	return marshal(map[string]*tree{"kubeletconfig": kubelet, "kernlet": own})
}

// managerPolicies is for topology exporters, which read the policies from /configz. It has none for a vendor's plugin.
func managerPolicies(c *config.Config) map[string]string {
	numa := map[string]string{}
	for _, plugin := range c.Plugins {
		if plugin.Kind != "placement" || !plugin.Enabled || plugin.Path != "" {
			continue
		}
		// The plugin reports what is wrong with its config.
		file, _ := hclsyntax.ParseConfig([]byte(plugin.Config), "", hcl.InitialPos)
		attributes, _ := file.Body.JustAttributes()
		for name, attribute := range attributes {
			if word, _ := attribute.Expr.Value(nil); word.Type() == cty.String && word.IsKnown() && !word.IsNull() {
				numa[name] = word.AsString()
			}
		}
	}
	return map[string]string{
		"cpuManagerPolicy": cmp.Or(numa["cpu_policy"], "none"), "reservedSystemCPUs": numa["reserved_cpus"],
		"memoryManagerPolicy":   cmp.Or(map[string]string{"static": "Static"}[numa["memory_policy"]], "None"),
		"topologyManagerPolicy": cmp.Or(numa["topology_policy"], "none"),
		"topologyManagerScope":  cmp.Or(numa["topology_scope"], "container"),
	}
}

// tree is a JSON object that is filled in by dotted paths.
type tree struct{ members map[string]json.Marshaler }

func (t *tree) put(path string, value json.RawMessage) {
	if t.members == nil {
		t.members = map[string]json.Marshaler{}
	}
	name, rest, nested := strings.Cut(path, ".")
	if !nested {
		t.members[name] = value
		return
	}
	child, exists := t.members[name].(*tree)
	if !exists {
		child = &tree{}
		t.members[name] = child
	}
	child.put(rest, value)
}

func (t *tree) MarshalJSON() ([]byte, error) { return json.Marshal(t.members) }

func marshal[T string | int | float64 | map[string]*tree](value T) json.RawMessage {
	data, _ := json.Marshal(value) // these types cannot fail
	return data
}
