package probe

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"slices"

	"golang.org/x/net/http/httpguts"
)

const maxHeaderBytes = 1 << 20

// transport makes the requests of one try, each on a new connection.
//
// Plain HTTP/1.1 is sent on the caller's goroutine. http.Transport starts three more for each connection, and waking
// those costs more than the request does.
type transport struct {
	http2    bool
	standard *http.Transport // once a request has needed it
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == "http" && !t.http2 && hasPlainHeaders(request.Header) {
		response, err := sendPlain(request)
		return response, failure(request.Context(), err)
	}
	if t.standard == nil {
		t.standard = &http.Transport{
			DialContext: dial, TLSClientConfig: insecureTLS(), DisableKeepAlives: true, DisableCompression: true,
			Protocols: new(http.Protocols), MaxResponseHeaderBytes: maxHeaderBytes,
		}
		t.standard.Protocols.SetHTTP1(!t.http2)
		t.standard.Protocols.SetHTTP2(true)
		t.standard.Protocols.SetUnencryptedHTTP2(t.http2)
	}
	return t.standard.RoundTrip(request)
}

func (t *transport) close() {
	if t.standard != nil {
		t.standard.CloseIdleConnections()
	}
}

// hasPlainHeaders is false for what http.Transport refuses, or treats apart.
func hasPlainHeaders(header http.Header) bool {
	invalid := func(value string) bool { return !httpguts.ValidHeaderFieldValue(value) }
	for name, values := range header {
		if name == "Upgrade" || !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(values, invalid) {
			return false
		}
	}
	return true
}

func sendPlain(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80")))
	if err != nil {
		return nil, err
	}
	conn, err := dial(ctx, "", address)
	if err != nil {
		return nil, err
	}
	body := &plainBody{ctx: ctx, conn: conn, stopWatching: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	response, err := exchange(conn, request)
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	body.content, response.Body = response.Body, body
	return response, nil
}

func exchange(conn net.Conn, request *http.Request) (*http.Response, error) {
	// It goes out in one write, since a simple server reads only once.
	closing, out := *request, &bytes.Buffer{}
	closing.Close = true
	if err := closing.Write(out); err != nil {
		return nil, err
	}
	if _, err := out.WriteTo(conn); err != nil {
		return nil, err
	}
	const usualAnswer = 1 << 10
	in := bufio.NewReaderSize(io.LimitReader(conn, maxHeaderBytes+maxOutput), usualAnswer)
	if _, err := in.Peek(1); err != nil {
		return nil, err
	}
	for {
		response, err := http.ReadResponse(in, request)
		// An interim answer, such as 103 Early Hints, is followed by the real one.
		if err != nil || response.StatusCode/100 != 1 || response.StatusCode == http.StatusSwitchingProtocols {
			return response, err
		}
	}
}

// failure names the timeout, and not the closed connection that it caused.
func failure(ctx context.Context, err error) error {
	if err != nil && err != io.EOF && ctx.Err() != nil { //nolint:errorlint // readers return it bare
		return ctx.Err()
	}
	return err
}

// plainBody hangs up when it is closed. The parser's own body would first read on to the end.
type plainBody struct {
	ctx          context.Context //nolint:containedctx // the request's
	conn         net.Conn
	content      io.Reader
	stopWatching func() bool
}

func (b *plainBody) Read(into []byte) (int, error) {
	n, err := b.content.Read(into)
	return n, failure(b.ctx, err)
}

func (b *plainBody) Close() error {
	b.stopWatching()
	return b.conn.Close()
}
