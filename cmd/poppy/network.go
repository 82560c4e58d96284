package main

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/poppy"
)

const maxCAFile = 16 << 20

func newNetwork(caFile, connectTo string) (n poppy.Network, err error) {
	if connectTo == "" {
		n.Proxy = http.ProxyFromEnvironment
	} else {
		address := strings.TrimSpace(connectTo)
		host, port, _ := net.SplitHostPort(address)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" {
			return n, usagef("--connect-to takes HOST:PORT, such as 127.0.0.1:8443, not %q", connectTo)
		}
		// No address that a Company names is dialed, so there is none to guard against.
		n.InsecureAllowAnyAddress = true
		n.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
		}
	}
	if caFile != "" {
		n.RootCAs, err = trustAlso(caFile)
	}
	return n, err
}

func trustAlso(path string) (*x509.CertPool, error) {
	data, err := textfile.Read(path, maxCAFile)
	if err != nil {
		return nil, unreadable(path, err)
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if certificate, err := x509.ParseCertificate(data); err == nil {
		pool.AddCert(certificate)
		return pool, nil
	}
	// encoding/pem wants each line to start at its margin, and to end with a line feed.
	var pem strings.Builder
	for line := range strings.FieldsFuncSeq(string(textfile.Decode(data)), func(r rune) bool { return r == '\r' || r == '\n' }) {
		pem.WriteString(strings.Trim(line, " \t\ufeff") + "\n")
	}
	if !pool.AppendCertsFromPEM([]byte(pem.String())) {
		return nil, unreadable(path, errors.New("it holds no certificate in PEM or DER form"))
	}
	return pool, nil
}
