package session

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/redact"
)

const (
	bearerType = "Bearer"
	dpopType   = "DPoP"
)

// An AccessToken is an OAuth access token, ready to be sent. It is safe for
// concurrent use.
type AccessToken struct {
	tokenType     string
	authorization Secret // the whole header; the token is its tail
	hash          string // ath
}

// NewAccessToken takes the token_type and access_token of a token response. The
// type is Bearer or DPoP, in any case (§4.5).
func NewAccessToken(tokenType string, value Secret) (*AccessToken, error) {
	tokenType = strings.TrimSpace(tokenType)
	switch {
	case strings.EqualFold(tokenType, bearerType):
		tokenType = bearerType
	case strings.EqualFold(tokenType, dpopType):
		tokenType = dpopType
	case tokenType == "":
		return nil, errors.New("the access token has no token_type")
	default:
		// The type is not quoted: a caller who swapped the arguments would log the token.
		return nil, errors.New("the access token's token_type is neither Bearer nor DPoP")
	}
	token := value.Reveal()
	if token == "" {
		return nil, errors.New("the access token is empty")
	}
	if !visibleASCII(token) {
		return nil, errors.New("the access token cannot be sent in a header: it has a space, a control character or a character outside ASCII")
	}
	sum := sha256.Sum256([]byte(token))
	return &AccessToken{
		tokenType:     tokenType,
		authorization: NewSecret(tokenType + " " + token),
		hash:          base64.RawURLEncoding.EncodeToString(sum[:]),
	}, nil
}

// Type returns "Bearer" or "DPoP".
func (t *AccessToken) Type() string { return t.tokenType }

// Value returns the token itself.
func (t *AccessToken) Value() Secret {
	return NewSecret(strings.TrimPrefix(t.authorization.Reveal(), t.tokenType+" "))
}

// IsDPoP reports whether each request with the token needs a proof from
// [DPoPKey.Sign].
func (t *AccessToken) IsDPoP() bool { return t.tokenType == dpopType }

// String returns the token's type, and not its value.
func (t *AccessToken) String() string { return t.tokenType + " " + redact.Redacted }
