package signin

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/session"
)

const pendingFormat = 1

// A Pending is a sign-in that waits for the User. Any instance of the agent can
// finish it, but only at the issuer where it began. It prints without its
// secrets; store it with [Pending.Export].
//
// The Finish methods update it, so it is not safe for concurrent use.
type Pending struct {
	kind             Kind
	issuer, clientID string
	asked            preparedRequest
	key              *session.DPoPKey
	expires          time.Time
	// link is kept from printing because it can hold the state.
	link session.Secret
	// code is the PKCE verifier, the device code or the sign_in_id.
	code session.Secret

	// Direct Sign-In.
	redirectURI string
	state       session.Secret

	// Device Sign-In.
	shortLink, userCode string
	interval            time.Duration

	// Mediated Sign-In.
	sentTo     string
	wrongCodes int
}

// Kind says which Finish method takes p.
func (p *Pending) Kind() Kind { return p.kind }

// URL returns the Company's page for the User to open, or "" for Mediated
// Sign-In. For Direct Sign-In it may work for only a minute (§4.2).
func (p *Pending) URL() string { return p.link.Reveal() }

// UserCode returns the code to show with the URL of a Device Sign-In.
func (p *Pending) UserCode() string { return p.userCode }

// SentTo returns the Company's words on where it sent the one-time code of a
// Mediated Sign-In, if it said.
func (p *Pending) SentTo() string { return p.sentTo }

// Scopes returns the access that was asked for.
func (p *Pending) Scopes() []string { return slices.Clone(p.asked.Scopes) }

// ExpiresAt returns the time by which the sign-in must be finished.
func (p *Pending) ExpiresAt() time.Time { return p.expires }

// String describes p without its secrets.
func (p *Pending) String() string {
	return fmt.Sprintf("%s sign-in at %s, pending until %s", p.kind, p.issuer, p.expires.UTC().Format(time.RFC3339))
}

type storedPending struct {
	Format      int             `json:"format"`
	Kind        Kind            `json:"kind"`
	Issuer      string          `json:"issuer"`
	ClientID    string          `json:"client_id"`
	Asked       preparedRequest `json:"asked"`
	Key         string          `json:"key,omitempty"`
	Expires     int64           `json:"expires"` // Unix milliseconds
	Link        string          `json:"link,omitempty"`
	Code        string          `json:"code"`
	RedirectURI string          `json:"redirect_uri,omitempty"`
	State       string          `json:"state,omitempty"`
	ShortLink   string          `json:"short_link,omitempty"`
	UserCode    string          `json:"user_code,omitempty"`
	Interval    time.Duration   `json:"interval,omitempty"`
	SentTo      string          `json:"sent_to,omitempty"`
	WrongCodes  int             `json:"wrong_codes,omitempty"`
}

// Export returns p, secrets included, for [ImportPending]. Store it encrypted.
func (p *Pending) Export() session.Secret {
	stored := storedPending{
		Format: pendingFormat, Kind: p.kind, Issuer: p.issuer, ClientID: p.clientID, Asked: p.asked,
		Expires: p.expires.UnixMilli(), Link: p.link.Reveal(), Code: p.code.Reveal(),
		RedirectURI: p.redirectURI, State: p.state.Reveal(),
		ShortLink: p.shortLink, UserCode: p.userCode, Interval: p.interval,
		SentTo: p.sentTo, WrongCodes: p.wrongCodes,
	}
	if p.key != nil {
		stored.Key = p.key.Export().Reveal()
	}
	data, _ := json.Marshal(stored) // Strings and numbers always encode.
	return session.NewSecret(string(data))
}

// ImportPending reads what [Pending.Export] returned.
func ImportPending(exported session.Secret) (*Pending, error) {
	damaged := errors.New("signin: the pending sign-in is damaged, or did not come from Pending.Export: start a new sign-in")
	var s storedPending
	err := json.Unmarshal([]byte(exported.Reveal()), &s)
	if s.Format > pendingFormat {
		return nil, errors.New("signin: the pending sign-in was exported by a newer version of this package: finish it with that version")
	}
	if err != nil || s.Format != pendingFormat || !slices.Contains(preference, s.Kind) || s.Issuer == "" ||
		s.Code == "" || len(s.Asked.Scopes) == 0 || s.Kind == KindDirect && s.State == "" || s.Interval < 0 {
		return nil, damaged
	}
	p := &Pending{
		kind: s.Kind, issuer: s.Issuer, clientID: s.ClientID, asked: s.Asked,
		expires: time.UnixMilli(s.Expires), link: session.NewSecret(s.Link), code: session.NewSecret(s.Code),
		redirectURI: s.RedirectURI, state: session.NewSecret(s.State),
		shortLink: s.ShortLink, userCode: s.UserCode, interval: s.Interval,
		sentTo: s.SentTo, wrongCodes: s.WrongCodes,
	}
	if s.Key != "" {
		if p.key, err = session.ImportDPoPKey(session.NewSecret(s.Key)); err != nil {
			return nil, damaged
		}
	}
	return p, nil
}
