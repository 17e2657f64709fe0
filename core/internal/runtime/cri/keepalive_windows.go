package cri

import (
	"net"

	"github.com/hashicorp/go-hclog"
)

// keepalive does nothing on Windows, where calls end with the agent.
type keepalive struct{}

func newKeepalive(hclog.Logger) keepalive { return keepalive{} }

func (*keepalive) attach(net.Conn)           {}
func (*keepalive) coverCall() (ended func()) { return func() {} }
func (*keepalive) release()                  {}
