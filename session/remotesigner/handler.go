package remotesigner

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/big"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/cloudflare/circl/blindsign/blindrsa"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/session"
)

// Hooks decide who may have something signed. Whoever passes them can
// authenticate as the agent, so both are required. They are called concurrently,
// and the text of their errors is logged but not sent to the device.
type Hooks struct {
	// Authenticate returns the application's name for the User who sent r. An
	// error, or an empty name, is answered with 401.
	Authenticate func(r *http.Request) (user string, err error)
	// Limit counts one request against user. It returns zero to allow it, or how
	// long user must wait, which is answered with 429. An error is answered with
	// 503. A device needs a signature for each request to an issuer, each poll of
	// Device Sign-In included, and one for each Company every few hours.
	Limit func(ctx context.Context, user string) (wait time.Duration, err error)
	// Logger is told of each refusal and failure, and never of what was to be
	// signed. The default is silent.
	Logger *slog.Logger
}

// A signFunc signs what a request asks of one key.
type signFunc func(ctx context.Context, user string, question request) ([]byte, *refusal)

type handler struct {
	hooks Hooks
	keys  map[string]signFunc // by thumbprint
}

// A refusal is what the device is told, and a cause that only the log gets.
type refusal struct {
	Error
	cause error
}

func refuse(status int, code, description string, cause error) *refusal {
	return &refusal{Error{Status: status, Code: code, Description: description}, cause}
}

func invalid(description string) *refusal {
	return refuse(http.StatusBadRequest, "invalid_request", description, nil)
}

func unavailable(cause error) *refusal {
	return refuse(http.StatusServiceUnavailable, "unavailable", "it cannot sign just now", cause)
}

func newHandler(hooks Hooks) (*handler, error) {
	if hooks.Authenticate == nil {
		return nil, errors.New("remote signer: Hooks.Authenticate is nil: without it anyone could act as the agent")
	}
	if hooks.Limit == nil {
		return nil, errors.New("remote signer: Hooks.Limit is nil: signatures must be limited for each User (§10.7)")
	}
	hooks.Logger = cmp.Or(hooks.Logger, slog.New(slog.DiscardHandler))
	return &handler{hooks: hooks, keys: map[string]signFunc{}}, nil
}

// NewHandler returns the operator's side of [NewKey]. With any of identity's
// Keys, it signs a client assertion or a delegation that is identity's own, is
// within policy, and has no header or claim beyond those of §4.1 and §5.2. It
// signs nothing else. policy may be nil.
func NewHandler(identity *session.Identity, hooks Hooks, policy *Policy) (http.Handler, error) {
	h, err := newHandler(hooks)
	if err != nil {
		return nil, err
	}
	if identity == nil {
		return nil, errors.New("remote signer: the identity is nil")
	}
	rules, err := newRules(identity.ClientID(), policy)
	if err != nil {
		return nil, fmt.Errorf("remote signer: %w", err)
	}
	for _, signer := range identity.Signers() {
		keyID, err := jws.Thumbprint(signer.Public())
		if err != nil {
			return nil, fmt.Errorf("remote signer: %w", err)
		}
		h.keys[keyID] = signInClear(signer, rules)
	}
	return h, nil
}

func signInClear(signer session.ContextSigner, rules rules) signFunc {
	algorithm, _ := jws.Classify(signer.Public())
	return func(ctx context.Context, user string, question request) ([]byte, *refusal) {
		if question.Blinded != "" {
			return nil, invalid("it signs only in the clear: use NewKey")
		}
		statement, err := rules.read(question.SigningInput, algorithm, question.KeyID)
		if err != nil {
			return nil, invalid(err.Error())
		}
		if rules.Approve != nil {
			if err := rules.Approve(ctx, user, statement); err != nil {
				return nil, refuse(http.StatusForbidden, "refused", "the operator declined to sign this", err)
			}
		}
		signature, err := signer.SignContext(ctx, session.SignRequest{Message: session.NewSecret(question.SigningInput)})
		if err != nil {
			return nil, unavailable(err)
		}
		return signature, nil
	}
}

// NewBlindHandler returns the operator's side of [NewBlindKey]. Each key is an
// [*rsa.PrivateKey] of 2048 bits or more: the operation is raw RSA, which
// [crypto.Signer] does not offer. Give two during a rotation.
//
// A blind signer signs anything, and decrypts anything encrypted to its key. So
// these keys must have no use but the agent's jwks_uri, and once the handler is
// running, no signature by any key there shows that the operator approved
// what was signed (§10.7).
func NewBlindHandler(keys []crypto.Signer, hooks Hooks) (http.Handler, error) {
	h, err := newHandler(hooks)
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, errors.New("remote signer: there are no keys: give an RSA key of 2048 bits or more")
	}
	for i, key := range keys {
		keyID, sign, err := signBlindly(key)
		if err != nil {
			return nil, fmt.Errorf("remote signer: keys[%d] %w", i, err)
		}
		if h.keys[keyID] != nil {
			return nil, fmt.Errorf("remote signer: keys[%d] repeats an earlier key", i)
		}
		h.keys[keyID] = sign
	}
	return h, nil
}

func signBlindly(key crypto.Signer) (keyID string, sign signFunc, err error) {
	if jws.IsNil(key) {
		return "", nil, errors.New("is nil")
	}
	private, ok := key.(*rsa.PrivateKey)
	if !ok {
		return "", nil, fmt.Errorf("is a %T: only an *rsa.PrivateKey can sign blindly", key)
	}
	if algorithm, kind := jws.Classify(private.Public()); algorithm != jws.PS384 {
		return "", nil, fmt.Errorf("is %s: give one of 2048 bits or more", kind)
	}
	if err := private.Validate(); err != nil {
		return "", nil, fmt.Errorf("is damaged: %w", err)
	}
	if keyID, err = jws.Thumbprint(private.Public()); err != nil {
		return "", nil, err
	}
	signer := blindrsa.NewSigner(private)
	return keyID, func(_ context.Context, _ string, question request) ([]byte, *refusal) {
		if question.SigningInput != "" {
			return nil, invalid("it signs only blindly: use NewBlindKey")
		}
		blinded, err := base64url.DecodeString(question.Blinded)
		if err != nil || len(blinded) != private.Size() || new(big.Int).SetBytes(blinded).Cmp(private.N) >= 0 {
			return nil, invalid("blinded_message is not a value blinded for this key")
		}
		signature, err := signer.BlindSign(blinded)
		if err != nil {
			return nil, unavailable(err)
		}
		return signature, nil
	}, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	signature, refused := h.sign(r)
	if refused == nil {
		_ = json.NewEncoder(w).Encode(answer{Signature: base64url.EncodeToString(signature)})
		return
	}

	level := slog.LevelInfo
	if refused.Status >= http.StatusInternalServerError {
		level = slog.LevelError
	}
	h.hooks.Logger.Log(r.Context(), level, "remote signer: not signed", "code", refused.Code, "reason", refused.Description, "cause", refused.cause)
	if refused.Status == http.StatusMethodNotAllowed {
		w.Header().Set("Allow", http.MethodPost)
	}
	if refused.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.FormatFloat(math.Ceil(refused.RetryAfter.Seconds()), 'f', 0, 64))
	}
	w.WriteHeader(refused.Status)
	_ = json.NewEncoder(w).Encode(answer{Code: refused.Code, Description: refused.Description})
}

func (h *handler) sign(r *http.Request) ([]byte, *refusal) {
	if r.Method != http.MethodPost {
		return nil, refuse(http.StatusMethodNotAllowed, "invalid_request", "use POST", nil)
	}
	// No web page can send this type to another site unasked, so cookies are a
	// safe way to authenticate.
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return nil, refuse(http.StatusUnsupportedMediaType, "invalid_request", "send application/json", nil)
	}
	user, refused := h.admit(r)
	if refused != nil {
		return nil, refused
	}

	body, err := bounded.ReadAll(r.Body, maxMessageBytes, "the request")
	if errors.Is(err, bounded.ErrTooLarge) {
		return nil, refuse(http.StatusRequestEntityTooLarge, "invalid_request", err.Error(), nil)
	}
	var question request
	if err != nil || strictjson.Unmarshal(body, &question) != nil {
		return nil, invalid("the request is not a JSON object of strings")
	}
	sign := h.keys[question.KeyID]
	if sign == nil {
		return nil, refuse(http.StatusBadRequest, "unknown_key", "it does not sign with this key: fetch the agent's current keys", nil)
	}
	return sign(r.Context(), user, question)
}

func (h *handler) admit(r *http.Request) (user string, refused *refusal) {
	user, err := h.hooks.Authenticate(r)
	if err != nil || user == "" {
		return "", refuse(http.StatusUnauthorized, "unauthenticated", "sign in to the application again", err)
	}
	wait, err := h.hooks.Limit(r.Context(), user)
	if err != nil {
		return "", unavailable(err)
	}
	if wait > 0 {
		refused = refuse(http.StatusTooManyRequests, "rate_limited", "this User has asked for too many signatures", nil)
		refused.RetryAfter = wait
		return "", refused
	}
	return user, nil
}
