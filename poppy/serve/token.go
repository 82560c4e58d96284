package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/modelcontextprotocol/go-sdk/auth"
)

const (
	userScope     = "poppy:user"
	operatorScope = "poppy:operator"

	maxTokenBytes = 16 << 10
	maxUserBytes  = 255 // OpenID Connect Core §2
	clockLeeway   = 30 * time.Second
	// accessTokenType is that of RFC 9068 §2.1. Many issuers still say only "jwt".
	accessTokenType = "at+jwt"
)

// errNoOperator gets no challenge, since no further scope would help.
var errNoOperator = errors.New("the token's subject is not one of the service's operators")

// algorithms has no HMAC, with which a published key could sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// A token is a JWT that the issuer has signed.
type token struct {
	jwt.Claims
	// mediaType is its typ in lower case, without "application/".
	mediaType string
	all       map[string]json.RawMessage
}

// text returns a claim that is a string, or "".
func (t *token) text(claim string) (value string) {
	_ = json.Unmarshal(t.all[claim], &value) // Any other value is no string.
	return value
}

func (t *token) has(claim string) bool { return t.all[claim] != nil }

// scopes reads RFC 9068's claim, and the scp that some issuers write in its place.
func (t *token) scopes() (scopes []string) {
	_ = json.Unmarshal(t.all["scp"], &scopes) // It is a list or a string.
	return append(scopes, strings.Fields(t.text("scope")+" "+t.text("scp"))...)
}

func (t *token) user(claim string) (string, error) {
	name := t.text(claim)
	if strings.TrimSpace(name) == "" || len(name) > maxUserBytes {
		return "", invalid("its claim " + claim + " names no User")
	}
	return name, nil
}

// invalid returns an error for the caller to read, so reason never quotes the token.
func invalid(reason string) error { return fmt.Errorf("%w: %s", auth.ErrInvalidToken, reason) }

// verify checks a JWT's signature, issuer, audience and times.
func (i *issuer) verify(ctx context.Context, compact, audience string) (*token, error) {
	if len(compact) > maxTokenBytes {
		return nil, invalid("it is too long")
	}
	signed, err := jwt.ParseSigned(compact, algorithms)
	if err != nil {
		return nil, invalid("it is not a JWT with an asymmetric signature")
	}
	keys, err := i.currentKeys(ctx)
	if err != nil {
		return nil, err
	}
	t := keys.open(signed)
	var claimed jwt.Claims
	if t == nil && !keys.has(signed.Headers[0].KeyID) && signed.UnsafeClaimsWithoutVerification(&claimed) == nil && claimed.Issuer == i.ID {
		if err := i.lookForKey(ctx, claimed.IssuedAt.Time()); err != nil {
			return nil, err
		}
		t = i.keys.Load().open(signed)
	}
	if t == nil {
		return nil, invalid("no key of " + i.ID + " has signed it")
	}
	switch err := t.ValidateWithLeeway(jwt.Expected{Issuer: i.ID}, clockLeeway); {
	case errors.Is(err, jwt.ErrInvalidIssuer):
		return nil, invalid("its issuer is not " + i.ID)
	case !isFor(t.Audience, audience):
		return nil, invalid("its audience is not " + audience)
	case err != nil || t.Expiry == nil:
		return nil, invalid("it has expired, is not valid yet, or has no expiry")
	}
	return t, nil
}

// isFor takes a URL's scheme and host in any case, as MCP's authorization advises.
func isFor(audience jwt.Audience, want string) bool {
	return slices.ContainsFunc(audience, func(given string) bool {
		origin, isResource := strings.CutSuffix(given, mcpPath)
		return given == want || isResource && strings.EqualFold(origin+mcpPath, want)
	})
}

func (s *keySet) has(id string) bool {
	return id != "" && slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id })
}

// open returns nil unless one of the keys has made the signature.
func (s *keySet) open(signed *jwt.JSONWebToken) *token {
	header := signed.Headers[0]
	mediaType, _ := header.ExtraHeaders[jose.HeaderType].(string)
	for _, key := range s.keys {
		if header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		t := &token{mediaType: strings.TrimPrefix(strings.ToLower(mediaType), "application/")}
		if signed.Claims(key.Key, &t.Claims, &t.all) == nil {
			return t
		}
	}
	return nil
}

func bearerToken(r *http.Request) string {
	if fields := strings.Fields(r.Header.Get("Authorization")); len(fields) == 2 && strings.EqualFold(fields[0], "bearer") {
		return fields[1]
	}
	return ""
}

// authenticate returns whom r's access token is for. The UserID is a User's name, or
// for operatorScope a subject.
func (h *Handler) authenticate(r *http.Request, scope string) (*auth.TokenInfo, error) {
	t, err := h.issuer.verify(r.Context(), bearerToken(r), h.opts.URL+mcpPath)
	if err != nil {
		return nil, err
	}
	untyped := t.mediaType == "" || t.mediaType == "jwt"
	likeIDToken := t.has("nonce") || t.has("at_hash") || t.text("token_use") == "id"
	if t.mediaType != accessTokenType && (!untyped || likeIDToken) {
		return nil, invalid("it is not an access token")
	}
	if t.Subject == "" {
		return nil, invalid("it has no subject")
	}
	if t.has("cnf") {
		return nil, invalid("it is bound to a key, and only bearer tokens are taken")
	}
	info := &auth.TokenInfo{UserID: t.Subject, Scopes: t.scopes(), Expiration: t.Expiry.Time()}
	if scope == userScope {
		info.UserID, err = t.user(h.opts.UserClaim)
	} else if !slices.Contains(h.opts.Operators, t.Subject) {
		err = errNoOperator
	}
	return info, err
}

// requireToken serves next to a caller whose access token has scope, and challenges any other.
func (h *Handler) requireToken(scope string, next http.Handler) http.Handler {
	challenge := &auth.RequireBearerTokenOptions{ResourceMetadataURL: h.opts.URL + metadataPath, Scopes: []string{scope}, ClockSkew: clockLeeway}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		// MCP's transport requires this against DNS rebinding.
		if origin := r.Header.Get("Origin"); origin != "" && origin != h.opts.URL {
			http.Error(w, "a page on another origin may not call this", http.StatusForbidden)
			return
		}
		info, err := h.authenticate(r, scope)
		if errors.Is(err, errNoKeys) {
			tryLater(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		verified := func(context.Context, string, *http.Request) (*auth.TokenInfo, error) { return info, err }
		guarded := auth.RequireBearerToken(verified, challenge)(next)
		if errors.Is(err, errNoOperator) {
			guarded = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, err.Error(), http.StatusForbidden) })
		}
		if err != nil {
			h.strangers.serve(addressOf(r), guarded, w, r)
		} else {
			h.tokens.serve(info.UserID, guarded, w, r)
		}
	})
}

// carriesAccessToken reports whether r has a token that claims to be for /mcp.
func (h *Handler) carriesAccessToken(r *http.Request) bool {
	var claims jwt.Claims
	signed, err := jwt.ParseSigned(bearerToken(r), algorithms)
	return err == nil && signed.UnsafeClaimsWithoutVerification(&claims) == nil && isFor(claims.Audience, h.opts.URL+mcpPath)
}
