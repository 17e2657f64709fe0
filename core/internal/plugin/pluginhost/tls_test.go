package pluginhost

import (
	"crypto/tls"
	"io"
	"testing"
)

func TestAPluginTalksOnlyToItsOwnHost(t *testing.T) {
	self := testOptions(t).Bundle
	for name, path := range map[string]string{"bundled": "", "vendors": self} {
		spec := block(DNS, name, 1, `say = "hello"`)
		spec.Path = path
		plugin := startHost(t, Hooks{}, spec).Instances(DNS)[0]
		if said, _ := ask(t, plugin); said != "hello" {
			t.Errorf("%s: its host was told %q", name, said)
		}
		stranger, _, err := quickTLS()
		must(t, err)
		stranger.InsecureSkipVerify, stranger.NextProtos = true, []string{"h2"}
		address := plugin.process().client.ReattachConfig().Addr
		conn, err := tls.Dial(address.Network(), address.String(), stranger)
		must(t, err)
		// In TLS 1.3 a client hears of its refusal after the handshake.
		_, err = io.ReadFull(conn, make([]byte, 1))
		wantError(t, err, "remote error: tls: ")
		_ = conn.Close()
	}
}
