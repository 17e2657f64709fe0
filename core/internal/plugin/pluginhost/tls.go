package pluginhost

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"time"

	"k8s.io/client-go/util/cert"
)

// quickTLS returns the host's side of go-plugin's mutual TLS, and the variable that tells a plugin whom to accept.
// Its P-256 key is fifty times quicker than go-plugin's P-521, which vendors' plugins have been promised.
// go-plugin adds the certificate from the plugin's handshake as the only one to trust.
func quickTLS() (config *tls.Config, variable string, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", err
	}
	subject := cert.Config{CommonName: "localhost", NotBefore: time.Now().Add(-time.Minute)}
	own, err := cert.NewSelfSignedCACert(subject, key)
	if err != nil {
		return nil, "", err
	}
	encoded := pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: own.Raw})
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{own.Raw}, PrivateKey: key}},
		MinVersion:   tls.VersionTLS12, ServerName: "localhost", RootCAs: x509.NewCertPool(),
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(),
	}, "PLUGIN_CLIENT_CERT=" + string(encoded), nil
}
