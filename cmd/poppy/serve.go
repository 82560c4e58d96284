package main

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/serve"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/postgres"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
	"github.com/poppygo/poppy-go/session"
	"github.com/spf13/cobra"
)

// No flag takes a secret, since anyone on the machine can read a command line.
const (
	databaseVariable    = "POPPY_DATABASE_URL"
	loginSecretVariable = "POPPY_LOGIN_SECRET"
	maxSecretFile       = 64 << 10
)

type serveFlags struct {
	serve.Options
	listen, certFile, keyFile string
	behindProxy               bool
	spendingCap               string
	limit                     poppy.Cap
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve --issuer URL --login-client ID",
		Short: "Serve many users' assistants over HTTP",
		Long: `serve is the gateway for many users: MCP over HTTP, the pages on which they approve,
their events, and the worker. An assistant calls it with a user's access token from
--issuer. That token cannot approve: the user logs in at the same issuer for that.

The agent's key and the sealing key are those of the state folder. These variables
hold secrets, and each can be a file's path instead if _FILE is added to its name:

  POPPY_DATABASE_URL   PostgreSQL, for many instances (default: SQLite in the folder)
  POPPY_SEALING_KEY    the sealing key, if the folder has none
  POPPY_LOGIN_SECRET   the secret of --login-client, if it has one

docs/start-service.md starts from nothing.`,
		Example: "  poppy serve --issuer https://login.example --login-client poppy-pages --behind-proxy",
		Args:    takes(), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("user") {
				return usagef("--user has no meaning here: each caller's token names the user")
			}
			if err := f.check(); err != nil {
				return err
			}
			return a.serve(cmd.Context(), f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Issuer, "issuer", "", "take access tokens and logins from the OpenID Connect issuer at `URL`")
	flags.StringVar(&f.LoginClientID, "login-client", "", "log people in to the pages as the issuer's client `ID`")
	flags.StringVar(&f.UserClaim, "user-claim", "sub", "name each user by the tokens' `CLAIM`")
	flags.StringArrayVar(&f.Operators, "operator", nil, "let `SUBJECT` read all users' events and use /operator/, with the scope poppy:operator")
	flags.StringArrayVar(&f.Allow, "allow", nil, "let models use only the Company at each `DOMAIN`; *.DOMAIN is the names below it, and * is any (default: ask each user)")
	flags.StringVar(&f.URL, "url", "", "the `ORIGIN` at which callers reach it (default: that of the client ID)")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "listen on `HOST:PORT`")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve HTTPS with the certificates in `FILE`")
	flags.StringVar(&f.keyFile, "tls-key", "", "the `FILE` of that certificate's key")
	flags.BoolVar(&f.behindProxy, "behind-proxy", false, "a proxy serves HTTPS, and puts each caller's address last in X-Forwarded-For")
	flags.IntVar(&f.Rate, "rate", 10, "take `N` requests a second from each user")
	flags.StringVar(&f.spendingCap, "spending-cap", "", "let each user approve at most `AMOUNT` in a period of hours or days, as in '200 EUR/30d'")
	return cmd
}

func (f *serveFlags) check() (err error) {
	host, _, badAddress := net.SplitHostPort(f.listen)
	switch {
	case f.Issuer == "":
		return usagef("--issuer is required: without an issuer's tokens, any caller could act for any user")
	case f.LoginClientID == "":
		return usagef("--login-client is required: a user approves behind their own login, never with their assistant's token")
	case badAddress != nil:
		return usagef("--listen takes HOST:PORT, such as 127.0.0.1:8080, not %q", f.listen)
	case (f.certFile == "") != (f.keyFile == ""):
		return usagef("give both --tls-cert and --tls-key")
	case f.certFile == "" && !f.behindProxy && !isLoopbackHost(host):
		return usagef("tokens would reach %s unencrypted: give --tls-cert and --tls-key, or --behind-proxy", f.listen)
	case f.Rate < 1:
		return usagef("--rate has to be at least 1")
	}
	if f.spendingCap != "" {
		if f.limit, err = parseCap(f.spendingCap); err != nil {
			return err
		}
	}
	if len(f.Allow) > 0 {
		f.Allow, err = allowedDomains(f.Allow, nil)
	}
	return err
}

var capPattern = regexp.MustCompile(`^(.+)/([1-9]\d{0,3})([hd])$`)

func parseCap(text string) (poppy.Cap, error) {
	parts := capPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts != nil {
		n, _ := strconv.Atoi(parts[2]) // It is a few digits.
		unit := map[string]time.Duration{"h": time.Hour, "d": 24 * time.Hour}[parts[3]]
		if amount, err := poppy.ParseMoney(parts[1]); err == nil {
			return poppy.Cap{Max: amount, Period: time.Duration(n) * unit}, nil
		}
	}
	return poppy.Cap{}, usagef("--spending-cap takes an amount, its currency, and hours or days, as '200 EUR/30d' and '49.50 USD/24h' do, not %q", text)
}

func isLoopbackHost(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (a *app) serve(ctx context.Context, f serveFlags) error {
	logger := slog.New(slog.NewTextHandler(notes{a.console}, nil))
	server, err := newHTTPServer(f, logger)
	if err != nil {
		return err
	}
	secrets, err := readSecrets(state.SealingKeyVariable, databaseVariable, loginSecretVariable)
	if err != nil {
		return err
	}
	folder, id, err := a.identity()
	if err != nil {
		return err
	}
	folder.GivenSealingKey = secrets[state.SealingKeyVariable]
	key, err := folder.SealingKey(ctx, id)
	if err != nil {
		return err
	}
	database, err := openDatabase(ctx, folder, secrets[databaseVariable])
	if err != nil {
		return a.orCode(codeStateUnavailable, err)
	}
	defer func() { a.warnUnsaved(database.Close()) }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // The server has closed it, if it got that far.

	config := a.config(id)
	config.Store, config.SealingKeys, config.Logger = database, []poppy.SealingKey{key}, logger
	config.RedirectURIs = []string{} // No sign-in comes back to loopback.
	if f.spendingCap != "" {
		config.SpendingCap = func(context.Context, *poppy.User) (poppy.Cap, error) { return f.limit, nil }
	}
	f.LoginSecret, f.IssuerClient = session.NewSecret(secrets[loginSecretVariable]), a.issuerClient(f.Issuer)
	service, err := serve.New(ctx, config, f.Options)
	if err != nil {
		return err
	}
	server.Handler = service
	if a.connectTo != "" && strings.HasPrefix(f.URL, "http:") {
		server.Handler = a.withMockLinks(service)
	}
	if f.behindProxy {
		server.Handler = withForwardedAddress(server.Handler)
	}
	a.console.Printf("Serving %s on %s. Ctrl-C stops it.\n", id.ClientID, listener.Addr().String())
	a.console.Emit(object{"event": "ready", "address": listener.Addr().String(), "client_id": id.ClientID})
	return runService(ctx, server, listener, service)
}

// readSecrets reads each variable, or the file that NAME_FILE names. An empty one is
// refused, since a script's unset variable must not mean another database.
func readSecrets(names ...string) (map[string]string, error) {
	secrets := map[string]string{}
	for _, name := range names {
		text, set := os.LookupEnv(name)
		path, inFile := os.LookupEnv(name + "_FILE")
		if set && inFile {
			return nil, usagef("set %s or %[1]s_FILE, not both", name)
		}
		if inFile {
			data, err := textfile.Read(path, maxSecretFile)
			if err != nil { // The error would repeat a secret that was given in place of a path.
				return nil, fail(codeUnreadableFile, "the file that %s_FILE names cannot be read", name)
			}
			text = string(textfile.Decode(data))
		}
		secrets[name] = strings.TrimSpace(text)
		if (set || inFile) && secrets[name] == "" {
			return nil, usagef("%s is empty", name)
		}
	}
	return secrets, nil
}

type closingStore interface {
	store.Store
	Close() error
}

func openDatabase(ctx context.Context, folder state.Folder, postgresURL string) (closingStore, error) {
	if postgresURL != "" {
		return postgres.Open(ctx, postgresURL, nil)
	}
	return sqlite.Open(ctx, folder.DatabasePath(), nil)
}

// issuerClient follows the network flags, but reaches an issuer on loopback directly.
// The operator has named it, so its address needs no check.
func (a *app) issuerClient(issuer string) *http.Client {
	transport := &http.Transport{Proxy: a.network.Proxy, TLSClientConfig: &tls.Config{RootCAs: a.network.RootCAs}, IdleConnTimeout: idleTimeout}
	if u, err := url.Parse(issuer); err == nil && !isLoopbackHost(u.Hostname()) {
		transport.DialContext = a.network.DialContext
	}
	return &http.Client{Transport: transport}
}
