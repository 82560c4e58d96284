package speed

import (
	"context"
	"crypto"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
)

const (
	apiHost   = "example.com" // the name in httptest's certificate
	searchURL = "https://" + apiHost + "/v1/products?q=kettle"
)

// A fixture is a Company whose API is a server that verifies nothing, so that its
// work does not hide the client's.
type fixture struct {
	company *poppytest.Company
	network poppy.Network
}

func newFixture(tb testing.TB, http2 bool) *fixture {
	company := poppytest.Start(tb, &poppytest.Options{
		APIURL: "https://" + apiHost + "/v1", MaxLog: -1, Issuer: poppytest.IssuerOptions{TokenLifetime: tokenLifetime},
	})
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/products" {
			_, _ = io.WriteString(w, `{"products":[]}`)
			return
		}
		resp, err := company.Client().Get("https://" + apiHost + r.URL.Path)
		if err != nil {
			tb.Error(err)
			return
		}
		defer resp.Body.Close()
		w.WriteHeader(resp.StatusCode)
		_, _ = io.Copy(w, resp.Body)
	}))
	api.EnableHTTP2 = http2
	api.StartTLS()
	tb.Cleanup(api.Close)

	roots := company.RootCAs()
	roots.AddCert(api.Certificate())
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if strings.HasPrefix(addr, apiHost+":") {
			return new(net.Dialer).DialContext(ctx, network, api.Listener.Addr().String())
		}
		return company.DialContext(ctx, network, addr)
	}
	return &fixture{company, poppy.Network{RootCAs: roots, DialContext: dial, InsecureAllowAnyAddress: true}}
}

func (r *fixture) agent(tb testing.TB, edits ...func(*poppy.Config)) *poppy.Agent {
	return agenttest.New(tb, r.company, append(edits, func(c *poppy.Config) { c.Network = r.network })...)
}

// warm returns a Session that has made a request.
func (r *fixture) warm(tb testing.TB, user *poppy.User, signedIn bool) *poppy.Session {
	s := agenttest.Open(tb, user, r.company, nil)
	if signedIn {
		agenttest.SignIn(tb, s, "orders:read")
	}
	search(tb, s.Client(), nil)
	return s
}

// bare returns a request made with plain net/http and the same signatures as a
// Session's, from signers made beforehand.
func (r *fixture) bare(tb testing.TB, signedIn bool) func() {
	identity := must(session.NewIdentity(session.IdentityConfig{ClientID: agenttest.ClientID, Keys: []crypto.Signer{agenttest.Key()}}))
	signer := must(must(identity.Delegate(tb.Context(), session.NewID(), nil)).Signer(session.Claims{
		Audience: r.company.Identifier(), SID: session.NewID(), Version: "1.0",
		Extensions: must(session.FormatExtensions([]discovery.Extension{operations.Extension()})),
	}))
	sign := func(req *http.Request) error { return signer.Sign(req, nil) }
	if signedIn {
		key, token := must(session.NewDPoPKey()), must(session.NewAccessToken("DPoP", session.NewSecret(session.NewID())))
		sign = func(req *http.Request) error {
			if err := signer.Sign(req, token); err != nil {
				return err
			}
			return key.Sign(req, token)
		}
	}
	transport := &http.Transport{
		DialContext: r.network.DialContext, TLSClientConfig: &tls.Config{RootCAs: r.network.RootCAs},
		ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 256,
	}
	tb.Cleanup(transport.CloseIdleConnections)
	client := &http.Client{Transport: transport}
	return func() { search(tb, client, sign) }
}

func search(tb testing.TB, client *http.Client, sign func(*http.Request) error) {
	req := must(http.NewRequestWithContext(context.Background(), http.MethodGet, searchURL, nil))
	if sign != nil {
		if err := sign(req); err != nil {
			tb.Error(err)
			return
		}
	}
	resp, err := client.Do(req)
	if err != nil {
		tb.Error(err)
		return
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		tb.Errorf("status %d, %v", resp.StatusCode, err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
