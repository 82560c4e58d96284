package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/hostconfig"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/client/statedir"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/spf13/cobra"
)

const (
	// personHost stands in for a person at a browser, or leads a real browser to the mock's pages.
	personHost = "person.example"
	// trialClientID is the agent that mock sets up for trying this command.
	trialClientID = "https://trial.agent.example/agent.json"
)

// mockVersions are the versions of the protocol that exist.
var mockVersions = []string{"1.0", "0.4", "0.3", "0.2", "0.1"}

type mockFlags struct {
	listen, domain, version, caOut, pose string
	service                              string
	agents                               []string
	ucpOnly, noOperations                bool
}

func (a *app) mockCommand() *cobra.Command {
	var flags mockFlags
	cmd := &cobra.Command{
		Use:   "mock",
		Short: "Run a strict test Company on loopback",
		Long: `mock runs a small shop for testing agents in any language, and prints how to reach
it. It reports each violation of the protocol as it happens, until Ctrl-C. The exit
status is 1 if there was any.

It fetches an agent's documents from its client ID, as a Company does. If they are
not published, give the folder that holds them with --agent. It knows this
command's own agent without that.`,
		Example: "  poppy mock\n  poppy mock --agent ./public --listen 127.0.0.1:8443 --ca-out ca.pem --json",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withNobody(cmd.Context(), func(nobody *poppy.Agent) error {
				return a.mock(cmd.Context(), flags, nobody.DiscoveryClient().HTTPClient)
			})
		},
	}
	cmd.Flags().StringArrayVar(&flags.agents, "agent", nil, "take an agent's client metadata and keys from `DIR`; repeat it for more")
	cmd.Flags().StringVar(&flags.listen, "listen", "127.0.0.1:0", "listen on the loopback address `HOST:PORT`; port 0 is any free one")
	cmd.Flags().StringVar(&flags.service, "service", "", "take the trial agent to be the serve command at the loopback address `HOST:PORT`")
	cmd.Flags().StringVar(&flags.caOut, "ca-out", "", "write the certificate authority to `FILE` (default: a temporary file)")
	cmd.Flags().StringVar(&flags.domain, "domain", "shop.example", "the Company's `DOMAIN`")
	cmd.Flags().StringVar(&flags.version, "protocol", "", "serve this `VERSION` of Poppy: 1.0 (the default), 0.4, or the drafts 0.3, 0.2 and 0.1")
	cmd.Flags().StringVar(&flags.pose, "pose", "", "pose as a site on a `PLATFORM`: wix, which takes bookings, shopify, or website, which has only pages and a booking form")
	cmd.Flags().BoolVar(&flags.ucpOnly, "shopify-like", false, "the same as --pose shopify")
	cmd.Flags().BoolVar(&flags.noOperations, "no-operations", false, "pose as a Company without Operations, which performs each write as it comes")
	_ = cmd.MarkFlagDirname("agent") // The flag exists.
	return cmd
}

func (f mockFlags) options() (opts *poppytest.Options, err error) {
	switch {
	case f.pose == "shopify", f.pose == "" && f.ucpOnly:
		opts = poppytest.ShopifyLike()
	case f.ucpOnly:
		return nil, usagef("--shopify-like is --pose shopify, and cannot go with --pose %q", f.pose)
	case f.pose == "wix":
		opts = poppytest.WixLike()
	case f.pose == "website":
		opts = poppytest.WebsiteOnly()
	case f.pose == "":
		opts = &poppytest.Options{UCP: poppytest.UCPOptions{On: true}}
	default:
		return nil, usagef("--pose takes wix, shopify or website, not %q", f.pose)
	}
	if f.noOperations {
		opts.NoOperations = true
	}
	if f.version != "" {
		if !slices.Contains(mockVersions, f.version) {
			return nil, usagef("there is no version %q of Poppy: --protocol takes %s", f.version, strings.Join(mockVersions, ", "))
		}
		opts.Version, opts.SupportedVersions = f.version, nil
	}
	if host, _, _ := net.SplitHostPort(f.service); f.service != "" && !isLoopbackHost(host) {
		return nil, usagef("--service takes a loopback HOST:PORT, such as 127.0.0.1:8080, not %q", f.service)
	}
	host, port, _ := net.SplitHostPort(f.listen)
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	opts.Addr = net.JoinHostPort(host, port)
	if address, err := netip.ParseAddrPort(opts.Addr); err != nil || !address.Addr().IsLoopback() {
		return nil, usagef("--listen takes a loopback address and a port, such as 127.0.0.1:8443, not %q", f.listen)
	}
	opts.Domain, err = discovery.ParseDomain(f.domain)
	return opts, err
}

func (a *app) mock(ctx context.Context, flags mockFlags, fetcher *http.Client) error {
	opts, err := flags.options()
	if err != nil {
		return err
	}
	temp, err := os.MkdirTemp("", "poppy-mock-")
	if err != nil {
		return a.orCode(codeUnwritableFile, err)
	}
	defer func() { a.warnUnsaved(os.RemoveAll(temp)) }()
	trial := state.Folder{Dir: statedir.Dir(filepath.Join(temp, "state")), Portable: true}
	agents, err := a.mockAgents(ctx, trial, flags.agents)
	if err != nil {
		return err
	}
	a.rememberDesktop(trial)

	opts.AgentClient, opts.MaxLog = fetcher, -1
	a.watch(opts)
	company, err := poppytest.New(opts)
	if isA[*net.OpError](err) {
		return err
	}
	if err != nil {
		return usagef("%w", err)
	}
	defer company.Close()
	for _, clientID := range agents.clientIDs {
		company.AddAgent(clientID, agents)
	}
	if flags.service != "" {
		company.AddAgent(trialClientID, serviceAgent(flags.service))
	}
	company.Network().Handle(personHost, personHandler(company))

	caFile := resolved(cmp.Or(flags.caOut, filepath.Join(temp, "ca.pem")))
	if err := statedir.WriteFile(caFile, company.CertificatePEM(), 0o644); err != nil {
		return fail(codeUnwritableFile, "cannot write %s: %w", caFile, err)
	}
	a.printMock(company, !opts.NoIssuer, flags.service, caFile, string(trial.Dir), agents.clientIDs)

	<-ctx.Done()
	company.Close()
	stats := company.Stats()
	totals := object{"requests": stats.Requests, "violations": stats.Violations}
	if stats.Violations > 0 {
		return fail(codeViolations, "%s in %s", count(stats.Violations, "violation"), count(stats.Requests, "request")).with(totals)
	}
	a.console.Printf("\n%s, no violations.\n", count(stats.Requests, "request"))
	a.console.Emit(totals)
	return nil
}

// watch reports what happens at the Company.
func (a *app) watch(opts *poppytest.Options) {
	opts.OnViolation = func(v poppytest.Violation) {
		a.console.Printf("%s %s\n", console.Red("violation:"), v)
		a.console.Emit(object{"event": "violation", "rule": v.Rule, "request": v.Request, "detail": v.Detail})
	}
	opts.OnPerformed = func(p poppytest.Performed) {
		a.console.Printf("%s %s\n", console.Green("performed:"), p.Action)
		a.console.Emit(object{"event": "performed", "action": p.Action, "channel": p.Channel, "account": p.Caller.Account})
	}
	opts.OnRequest = func(r poppytest.Request) {
		a.console.Printf("%s\n", console.Faint(fmt.Sprintf("%d %s https://%s%s", r.Status, r.Method, r.URL.Host, r.URL.Path)))
	}
}

func (a *app) printMock(company *poppytest.Company, signsIn bool, service, caFile, trialState string, clientIDs []string) {
	accounts, rows := []object{}, []console.Row{}
	for _, account := range []poppytest.Account{poppytest.Alice, poppytest.Bob} {
		accounts = append(accounts, object{"name": account.Name, "email": account.Email, "password": account.Password, "one_time_code": account.OneTimeCode})
		rows = append(rows, console.Row{account.Name, account.Email, account.Password, account.OneTimeCode})
	}
	consentURL := "https://" + personHost + "/consent"
	trial := &app{stateDir: trialState, userName: defaultUser, caFile: caFile, connectTo: company.Addr()}
	server, _ := trial.gatewayServer("poppy-mock", nil)                        // The name is good, and the folder is given.
	config, _ := hostconfig.Generic.Text(server)                               // It edits an empty file.
	pasteURL, _ := company.Network().BrowserURL("https://" + personHost + "/") // Without it the rest still works.
	a.console.Emit(object{
		"event": "ready", "domain": company.Domain(), "address": company.Addr(), "cacert": caFile,
		"accounts": accounts, "agents": clientIDs, "consent_url": consentURL, "state": trialState,
		"browser_url": pasteURL, "mcp": json.RawMessage(config),
	})

	a.console.Printf("%s is running. Send every connection to its address, and trust its CA.\n\n", console.Bold(company.Name()))
	a.console.Table([]console.Row{
		{"Domain", company.Domain()}, {"Address", company.Addr()}, {"CA file", caFile}, {"Agents", listOrNone(clientIDs)},
	})
	if signsIn {
		a.section(rows, "ACCOUNT", "EMAIL", "PASSWORD", "ONE-TIME CODE")
	}
	a.console.Printf(`
Try it in another terminal, with an agent that is set up for you:

  try() { %s --state %s --cacert %s --connect-to %s "$@"; }
`, shell.Line(ownPath()), shell.Line(trialState), shell.Line(caFile), company.Addr())
	if service != "" { // The trial agent is then known only by the service's files, which allow no other sign-in.
		a.console.Printf("  try serve --listen %s --url http://%s --issuer URL --login-client ID\n\nCtrl-C stops it.\n\n", service, service)
		return
	}
	a.console.Printf("  try tools %s\n", company.Domain())
	if signsIn {
		a.console.Printf("  try signin %s\n", company.Domain())
	}
	a.console.Printf(`
For an assistant, run "try mcp install --name %s", or paste this. It lasts while the mock runs.

%s

The links that poppy shows open in any browser. To open another agent's, paste it at %s

Ctrl-C stops it.

`, server.Name, console.Indent(config), pasteURL)
}

// pastePage is for a link that another agent than this command shows.
const pastePage = `<!doctype html><title>The mock</title><form action="/browser">
<label>A sign-in or payment link of the mock's: <input name="link" type="url" size="60" required autofocus></label> <button>Open</button></form>`

// personHandler answers the consent page at a link, as the form's account, or sends a browser there.
func personHandler(company *poppytest.Company) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /consent", func(w http.ResponseWriter, r *http.Request) {
		person := poppytest.Person{Company: company, Account: r.FormValue("account"), Deny: r.FormValue("deny") == "true"}
		if err := person.ConsentDevice(r.Context(), strings.TrimSpace(r.FormValue("link")), r.FormValue("user_code")); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, "Answered.")
	})
	mux.HandleFunc("GET /browser", func(w http.ResponseWriter, r *http.Request) {
		local, err := company.Network().BrowserURL(strings.TrimSpace(r.FormValue("link")))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		http.Redirect(w, r, local, http.StatusSeeOther)
	})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, pastePage) })
	return mux
}
