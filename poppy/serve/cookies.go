package serve

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// A storedCookieKey encrypts the cookies. It is in the store, so that instances share it with no setting.
type storedCookieKey struct {
	Key []byte `json:"key"`
}

func (h *Handler) cookieKeyPath(ctx context.Context) (vault.Path, error) {
	shared, err := hook.Of(h.agent.User("")).Shared(ctx)
	return shared.Kind("cookie-key"), err
}

func (h *Handler) cookieKey(ctx context.Context) ([]byte, error) {
	return h.cookieKeys.Get(ctx, "", func(ctx context.Context, _ *cache.Entry[[]byte]) (cache.Entry[[]byte], error) {
		at, err := h.cookieKeyPath(ctx)
		if err != nil {
			return cache.Entry[[]byte]{}, err
		}
		stored, err := vault.Update(ctx, at, func(current *storedCookieKey) (*storedCookieKey, time.Time, error) {
			if current != nil {
				return nil, time.Time{}, vault.ErrUnchanged
			}
			key := make([]byte, 32)
			_, err := rand.Read(key)
			return &storedCookieKey{key}, time.Time{}, err
		})
		if err != nil {
			return cache.Entry[[]byte]{}, err
		}
		return cache.Entry[[]byte]{Value: stored.Key, Expires: time.Now().Add(time.Hour)}, nil
	})
}

// cookie returns one with no value. It is Lax, since browsers come back from the issuer
// and from Companies. On HTTPS its prefix keeps other hosts from setting it.
func (h *Handler) cookie(name string) *http.Cookie {
	c := &http.Cookie{Name: name, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if strings.HasPrefix(h.opts.URL, "https:") {
		c.Name, c.Secure = "__Host-"+name, true
	}
	return c
}

// cookieIssuer ends every login when the operator changes what a User's name means.
func (h *Handler) cookieIssuer() string { return h.issuer.ID + " " + h.opts.UserClaim }

// setCookie stores content in the browser, as an encrypted JWT whose audience is the cookie's name.
func (h *Handler) setCookie(w http.ResponseWriter, r *http.Request, name string, content any, lifetime time.Duration) error {
	key, err := h.cookieKey(r.Context())
	if err != nil {
		return err
	}
	encrypter, err := jose.NewEncrypter(jose.A256GCM, jose.Recipient{Algorithm: jose.DIRECT, Key: key}, nil)
	if err != nil {
		return err
	}
	c := h.cookie(name)
	c.MaxAge = int(lifetime.Seconds())
	claims := jwt.Claims{Issuer: h.cookieIssuer(), Audience: jwt.Audience{name}, Expiry: jwt.NewNumericDate(time.Now().Add(lifetime))}
	if c.Value, err = jwt.Encrypted(encrypter).Claims(claims).Claims(content).Serialize(); err != nil {
		return err
	}
	http.SetCookie(w, c)
	return nil
}

func (h *Handler) readCookie(r *http.Request, name string, content any) error {
	c, err := r.Cookie(h.cookie(name).Name)
	if err != nil {
		return errNotLoggedIn
	}
	encrypted, err := jwt.ParseEncrypted(c.Value, []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	if err != nil {
		return errNotLoggedIn
	}
	key, err := h.cookieKey(r.Context())
	if err != nil {
		return err
	}
	var claims jwt.Claims
	expected := jwt.Expected{Issuer: h.cookieIssuer(), AnyAudience: jwt.Audience{name}}
	if encrypted.Claims(key, &claims) != nil || claims.ValidateWithLeeway(expected, 0) != nil {
		return errNotLoggedIn
	}
	return encrypted.Claims(key, content)
}

func (h *Handler) dropCookie(w http.ResponseWriter, name string) {
	c := h.cookie(name)
	c.MaxAge = -1
	http.SetCookie(w, c)
}
