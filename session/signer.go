package session

import (
	"errors"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// Claims are what stays the same on every request of a Session (§3.4, §5.2).
type Claims struct {
	// Audience is the Company identifier (§3.2). It is required.
	Audience string
	// SID names the Session, and is never used for another. It is required:
	// make one with [NewID].
	SID string
	// AgentID tells apart several agents of one operator (§5.1). It is optional.
	AgentID string
	// Version is the Poppy-Version header. Empty sends none.
	Version string
	// Extensions is the Poppy-Extensions header, from [FormatExtensions]. Empty
	// sends none.
	Extensions string
}

// A Signer signs the requests of one Session under one delegation. When the
// delegation is renewed, make another Signer with the same Claims. It is safe
// for concurrent use.
type Signer struct {
	delegation          *Delegation
	fixed               Secret // the claims that never change, encoded
	version, extensions string
}

// Signer returns a Signer for a Session of the delegation's User ID.
func (d *Delegation) Signer(claims Claims) (*Signer, error) {
	switch {
	case claims.Audience == "":
		return nil, errors.New("a Session needs the Company identifier as its Audience")
	case !plaintext.IsID(claims.SID):
		return nil, errors.New("a Session's SID must be 1 to 256 letters, digits, hyphens or underscores: make one with NewID")
	case !utf8.ValidString(claims.Audience) || !utf8.ValidString(claims.AgentID):
		return nil, errors.New("a Session's Audience and AgentID must be UTF-8")
	case !httpguts.ValidHeaderFieldValue(claims.Version):
		return nil, fmt.Errorf("the Version %q cannot be sent in a header", claims.Version)
	case !httpguts.ValidHeaderFieldValue(claims.Extensions):
		return nil, fmt.Errorf("the Extensions %q cannot be sent in a header: use FormatExtensions", claims.Extensions)
	}
	fixed := jws.Members("iss", d.clientID, "aud", claims.Audience, "sid", claims.SID, "sub", d.userID, "agent_id", claims.AgentID)
	return &Signer{delegation: d, fixed: NewSecret(fixed), version: claims.Version, extensions: claims.Extensions}, nil
}

// Sign sets req's Poppy-Session header to a new Session JWT, and sets
// Poppy-Version and Poppy-Extensions, and User-Agent unless req has one. With a token
// it also sets Authorization; with nil it leaves that header alone. On an error req
// is unchanged.
//
// Call it for every attempt, once the method and URL are final, and only for a
// destination that the Company lists (§5.2). It fails with
// [ErrDelegationExpired] once the delegation has expired.
func (s *Signer) Sign(req *http.Request, token *AccessToken) error {
	claims, err := targetOf(req)
	if err != nil {
		return err
	}
	claims.Fixed, claims.IssuedAt = s.fixed.Reveal(), time.Now()
	if claims.IssuedAt.Unix() >= s.delegation.expires {
		return ErrDelegationExpired
	}
	var authorization string
	if token != nil {
		claims.TokenHash, authorization = token.hash, token.authorization.Reveal()
	}
	jwt, err := s.delegation.encoder.Sign(&claims)
	if err != nil {
		return err
	}

	// One allocation backs all five headers. Each slice is capped, so that adding
	// to one cannot overwrite the next.
	values := [...]string{jwt, s.version, s.extensions, authorization, s.delegation.userAgent}
	header := headerOf(req)
	header["Poppy-Session"] = values[0:1:1]
	setOrDelete(header, "Poppy-Version", values[1:2:2])
	setOrDelete(header, "Poppy-Extensions", values[2:3:3])
	headers.SetUserAgent(header, values[4:5:5])
	if token != nil {
		header["Authorization"] = values[3:4:4]
	}
	return nil
}

func setOrDelete(header http.Header, name string, value []string) {
	if value[0] == "" {
		delete(header, name)
	} else {
		header[name] = value
	}
}
