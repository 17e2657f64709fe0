package sdk

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// mutualTLS is go-plugin's automatic TLS with a P-256 key. The P-521 key that go-plugin would make takes most of a
// plugin's start, and half a megabyte for as long as it runs. Without a client certificate the result is nil.
func mutualTLS() (*tls.Config, error) {
	client, trusted := os.Getenv("PLUGIN_CLIENT_CERT"), x509.NewCertPool()
	if client == "" {
		return nil, nil
	}
	if !trusted.AppendCertsFromPEM([]byte(client)) {
		return nil, errors.New("PLUGIN_CLIENT_CERT holds no certificate")
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().AddDate(30, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: trusted, RootCAs: trusted,
		MinVersion: tls.VersionTLS12, ServerName: "localhost",
	}, addToHandshake(certificate)
}

// addToHandshake puts a certificate into the line that go-plugin is about to print, which has a place only for one of
// its own. go-plugin takes standard output over right after that line.
func addToHandshake(certificate []byte) error {
	const certificateField = 5
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	host := os.Stdout
	os.Stdout = writer //nolint:reassign // see above
	go func() {
		lines := bufio.NewReader(reader)
		line, _ := lines.ReadString('\n')
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "|")
		if len(fields) > certificateField {
			fields[certificateField] = base64.RawStdEncoding.EncodeToString(certificate)
		}
		fmt.Fprintln(host, strings.Join(fields, "|"))
		// The plugin's own set-up may have kept the pipe as its standard output.
		_, _ = lines.WriteTo(host)
	}()
	return nil
}
