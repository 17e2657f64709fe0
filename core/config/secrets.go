package config

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// PublicHCL is HCL with hidden in place of whatever may be a credential.
func (c *Config) PublicHCL(hidden Secret) []byte {
	public := *c
	if c.StaticPods.URL != "" {
		public.StaticPods.URL = hidden
	}
	public.StaticPods.URLHeaders = slices.Repeat([]Secret{hidden}, len(c.StaticPods.URLHeaders))
	public.Plugins = slices.Clone(c.Plugins)
	for i, plugin := range public.Plugins {
		if strings.TrimSpace(plugin.Config) != "" {
			public.Plugins[i].Config = "# " + string(hidden)
		}
	}
	return public.HCL()
}

// Secrets returns the values outside plugin blocks that may be credentials.
func (c *Config) Secrets() (values []string) {
	if address, err := url.Parse(string(c.StaticPods.URL)); err == nil {
		password, _ := address.User.Password()
		values = append(values, address.User.Username(), password, address.Path, address.RawQuery)
	}
	for _, header := range c.StaticPods.URLHeaders {
		_, value, _ := strings.Cut(string(header), ":")
		values = append(values, value)
	}
	return values
}

// PluginSecrets remembers the config blocks that plugins have been given, since the log outlasts a reload.
type PluginSecrets struct {
	mu sync.Mutex
	// texts has the one that was given last at its end.
	texts []string
}

// Remember adds blocks.
func (p *PluginSecrets) Remember(blocks []Plugin) {
	const limit = 512
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, block := range blocks {
		p.texts = append(slices.DeleteFunc(p.texts, func(text string) bool { return text == block.Config }), block.Config)
	}
	p.texts = slices.Delete(p.texts, 0, max(len(p.texts)-limit, 0))
}

// Values returns the strings and numbers in the blocks. Only its plugin knows which of them are secret.
func (p *PluginSecrets) Values() (values []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, text := range p.texts {
		tokens, _ := hclsyntax.LexConfig([]byte(text), "", hcl.InitialPos) // it was part of a valid file
		from := 0
		for _, token := range tokens {
			switch token.Type {
			case hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc:
				from = token.Range.End.Byte
			case hclsyntax.TokenCQuote, hclsyntax.TokenCHeredoc:
				written := text[from:token.Range.Start.Byte]
				meant, _ := strconv.Unquote(`"` + written + `"`)
				values = append(values, written, strings.NewReplacer("$${", "${", "%%{", "%{").Replace(meant))
			case hclsyntax.TokenNumberLit:
				values = append(values, string(token.Bytes))
			}
		}
	}
	return values
}
