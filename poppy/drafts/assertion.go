package drafts

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/session"
)

// assertionLifetime is the longest that the strictest Companies accept.
const assertionLifetime = time.Minute

// sign makes a JWT of claims and those that every assertion has. It prefers
// ES256, the one algorithm that Companies on the drafts are known to accept.
func sign(ctx context.Context, identity *session.Identity, typ string, claims map[string]any) (string, error) {
	signers := identity.Signers()
	signer := signers[max(0, slices.IndexFunc(signers, func(s session.ContextSigner) bool {
		algorithm, _ := jws.Classify(s.Public())
		return algorithm == jws.ES256
	}))]
	algorithm, _ := jws.Classify(signer.Public())
	keyID, err := jws.Thumbprint(signer.Public())
	if err != nil {
		return "", err
	}
	now := time.Now()
	claims["iss"], claims["jti"] = identity.ClientID(), session.NewID()
	claims["iat"], claims["exp"] = now.Unix(), now.Add(assertionLifetime).Unix()

	part := base64.RawURLEncoding.EncodeToString
	input := part(encode(map[string]string{"alg": algorithm, "kid": keyID, "typ": typ})) + "." + part(encode(claims))
	signature, err := signer.SignContext(ctx, session.SignRequest{Algorithm: algorithm, Message: session.NewSecret(input)})
	if err != nil {
		return "", fmt.Errorf("signing an assertion: %w", err)
	}
	return input + "." + part(signature), nil
}
