package server

// kubectl speaks two WebSocket protocols that runtimes do not, so they are translated to SPDY here. The API server's
// library does the same, but linking it would link a client for every API group.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/net/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	protocol "k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/client-go/tools/remotecommand"
	clientspdy "k8s.io/client-go/transport/spdy"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

const (
	portForwardProtocol = "portforward.k8s.io"
	pingPeriod          = 5 * time.Second
	// linger lets the last input of a client that has left reach its command.
	linger = 10 * time.Second
	// kubectl attach sends two sizes in a row, so that the screen is drawn again.
	queuedSizes = 16
)

// translateCommand serves exec or attach to a client of version 5, which can close its stdin.
func (s *Server) translateCommand(w http.ResponseWriter, r *http.Request, target *url.URL, c channels) error {
	// The client's own pings end here, and without any the runtime would take a quiet session for an abandoned one.
	transport, err := spdy.NewRoundTripperWithConfig(
		spdy.RoundTripperConfig{UpgradeTransport: s.streams, PingPeriod: pingPeriod})
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewSPDYExecutorRejectRedirects(
		transport, clientspdy.NewUpgraderForStreaming(transport), http.MethodPost, target)
	if err != nil {
		return err
	}
	// In the order of their numbers: stdin, stdout, stderr, the exit status and the terminal's size.
	kinds := []wsstream.ChannelType{
		wsstream.IgnoreChannel, wsstream.WriteChannel, wsstream.WriteChannel, wsstream.WriteChannel, wsstream.ReadChannel,
	}
	if c.stdin {
		kinds[protocol.StreamStdIn] = wsstream.ReadChannel
	}
	client := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{
		protocol.StreamProtocolV5Name: {Binary: true, Channels: kinds},
	})
	_, streams, err := client.Open(w, r)
	if err != nil {
		return nil //nolint:nilerr // the handshake has answered
	}
	defer func() { _ = client.Close() }()

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	sizes := make(terminalSizes, queuedSizes)
	go func() {
		defer cancel()
		sizes.readFrom(streams[protocol.StreamResize])
		// No client closes this stream, so its end means that the client has left.
		_, _ = io.Copy(io.Discard, streams[protocol.StreamResize])
		notify.Sleep(ctx, linger)
	}()
	options := remotecommand.StreamOptions{Tty: c.tty, TerminalSizeQueue: sizes}
	if c.stdin {
		options.Stdin = streams[protocol.StreamStdIn]
	}
	if c.stdout {
		options.Stdout = streams[protocol.StreamStdOut]
	}
	if c.stderr {
		options.Stderr = streams[protocol.StreamStdErr]
	}
	// Some clients wait for an empty message on their first stream before they send anything.
	_, _ = cmp.Or[io.Writer](options.Stdout, options.Stderr, streams[protocol.StreamErr]).Write(nil)
	status := exitStatus(executor.StreamWithContext(ctx, options))
	_ = json.NewEncoder(streams[protocol.StreamErr]).Encode(status) // a client that has left needs no answer
	return nil
}

// terminalSizes holds the newest sizes that the runtime has not been sent.
type terminalSizes chan remotecommand.TerminalSize

func (t terminalSizes) readFrom(stream io.Reader) {
	defer close(t)
	// A size is far shorter. The limit keeps a client from having one value buffered without end.
	const maxLength = 1 << 10
	limited := &io.LimitedReader{R: stream}
	for decoder := json.NewDecoder(limited); ; {
		var size remotecommand.TerminalSize
		if limited.N = maxLength; decoder.Decode(&size) != nil {
			return
		}
		if len(t) == cap(t) {
			select {
			case <-t:
			default:
			}
		}
		t <- size
	}
}

func (t terminalSizes) Next() *remotecommand.TerminalSize {
	if size, open := <-t; open {
		return &size
	}
	return nil
}

func exitStatus(err error) metav1.Status {
	if err == nil {
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	status := metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
	if exit, exited := errors.AsType[exec.CodeExitError](err); exited {
		status.Reason, status.Details = protocol.NonZeroExitCodeReason, &metav1.StatusDetails{
			Causes: []metav1.StatusCause{{Type: protocol.ExitCodeCauseType, Message: strconv.Itoa(exit.Code)}},
		}
	}
	return status
}

// tunnelPortForward serves a client that speaks SPDY inside a WebSocket.
func (s *Server) tunnelPortForward(w http.ResponseWriter, r *http.Request, target *url.URL) error {
	request := &http.Request{Method: http.MethodPost, URL: target, Header: http.Header{
		httpstream.HeaderConnection: {httpstream.HeaderUpgrade}, httpstream.HeaderUpgrade: {spdy.HeaderSpdy31},
		httpstream.HeaderProtocolVersion: {portForwardProtocol},
	}}
	answer, err := s.streams.RoundTrip(request.WithContext(r.Context()))
	if err != nil {
		return refuse(http.StatusBadGateway, "reaching the runtime's streaming server: %v", err)
	}
	defer func() { _ = answer.Body.Close() }()
	runtime, upgraded := answer.Body.(io.ReadWriteCloser)
	if !upgraded {
		return fmt.Errorf("the runtime's streaming server answered %s", answer.Status)
	}
	websocket.Server{
		Handshake: func(config *websocket.Config, _ *http.Request) error {
			config.Protocol = []string{spdy.HeaderSpdy31 + "+" + portForwardProtocol}
			return nil
		},
		Handler: func(client *websocket.Conn) {
			client.PayloadType = websocket.BinaryFrame
			// SPDY ends its own streams, so the first side to close ends the tunnel.
			go func() {
				_, _ = io.Copy(runtime, client)
				_ = runtime.Close()
			}()
			_, _ = io.Copy(client, runtime)
		},
	}.ServeHTTP(w, r)
	return nil
}
