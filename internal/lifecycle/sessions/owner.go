package sessions

import (
	"bytes"
	"encoding/json"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// ClientIDIn is a vault.Owner's NamedIn. Of a User's records, a delegation is the
// one that always names the agent's own client ID, as its issuer (§5.2).
func ClientIDIn(kind string, text []byte) string {
	// The record holds an export, which holds the JWT under the same name.
	var stored, exported storedDelegation
	if kind != "delegation" || json.NewDecoder(bytes.NewReader(text)).Decode(&stored) != nil ||
		json.Unmarshal([]byte(stored.Delegation), &exported) != nil {
		return ""
	}
	token, err := jwt.ParseSigned(exported.Delegation, []jose.SignatureAlgorithm{jose.ES256, jose.PS384})
	if err != nil {
		return ""
	}
	// Another agent's keys are not at hand, and the record's seal vouches for it.
	var claims jwt.Claims
	if token.UnsafeClaimsWithoutVerification(&claims) != nil {
		return ""
	}
	return claims.Issuer
}
