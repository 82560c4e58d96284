package poppytest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
	"github.com/go-jose/go-jose/v4"
)

// checkOperatorSignature verifies a Web Bot Auth signature, if the request has
// one (§5.3). A bad one is recorded, but a Session JWT is valid without it.
func (x *exchange) checkOperatorSignature() {
	if x.r.Header.Get("Signature-Agent") == "" {
		return
	}
	if err := x.verifyOperatorSignature(); err != nil && !errors.Is(err, errSkewed) {
		x.violate(BadOperatorSignature, "the signature %v", err)
	}
}

func (x *exchange) verifyOperatorSignature() error {
	inputs, err := httpsfv.UnmarshalDictionary(x.r.Header.Values("Signature-Input"))
	if err != nil {
		return fmt.Errorf("has a malformed Signature-Input: %w", err)
	}
	for _, label := range inputs.Names() {
		member, _ := inputs.Get(label)
		if input, ok := member.(httpsfv.InnerList); ok && parameter[string](input.Params, "tag") == "web-bot-auth" {
			return x.verifyMessageSignature(label, input)
		}
	}
	return errors.New("lacks the tag web-bot-auth")
}

func parameter[T any](params *httpsfv.Params, name string) T {
	value, _ := params.Get(name)
	typed, _ := value.(T)
	return typed
}

// dictionaryItem returns a member of a header that is a Dictionary, or the zero Item.
func (x *exchange) dictionaryItem(header, name string) (item httpsfv.Item) {
	if d, err := httpsfv.UnmarshalDictionary(x.r.Header.Values(header)); err == nil {
		member, _ := d.Get(name)
		item, _ = member.(httpsfv.Item)
	}
	return item
}

func (x *exchange) verifyMessageSignature(label string, input httpsfv.InnerList) error {
	base, covered, err := x.signatureBase(input)
	if err != nil {
		return err
	}
	required := []string{"signature-agent"}
	for _, name := range []string{"poppy-session", "authorization"} {
		if x.r.Header.Get(name) != "" {
			required = append(required, name)
		}
	}
	if x.route.place == placeOAuth {
		required = append(required, "content-digest")
	}
	if !slices.Contains(covered, "@target-uri") {
		required = append(required, "@authority")
	}
	if !containsAll(covered, required) {
		return fmt.Errorf("covers %v, but has to cover %v", covered, required)
	}
	if slices.Contains(covered, "content-digest") && !x.digestMatches() {
		return errors.New("covers a Content-Digest that is not the body's")
	}
	created, expires := time.Unix(parameter[int64](input.Params, "created"), 0), time.Unix(parameter[int64](input.Params, "expires"), 0)
	if err := x.checkTime(func(now time.Time) bool { return now.Before(expires) && created.Sub(now) <= clockWindow }); err != nil {
		return err
	}

	key, err := x.operatorKey(label, parameter[string](input.Params, "keyid"))
	if key == nil {
		return err
	}
	signature, _ := x.dictionaryItem("Signature", label).Value.([]byte)
	valid := false
	switch key := key.(type) {
	case ed25519.PublicKey:
		valid = ed25519.Verify(key, base, signature)
	case *ecdsa.PublicKey:
		sum := sha256.Sum256(base)
		valid = len(signature) == 64 && ecdsa.Verify(key, sum[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:]))
	}
	if !valid {
		return errors.New("is wrong, or is by a key that is neither Ed25519 nor P-256")
	}
	return nil
}

// digestMatches checks Content-Digest by either algorithm of RFC 9530 §5.
func (x *exchange) digestMatches() bool {
	short, long := sha256.Sum256(x.body), sha512.Sum512(x.body)
	if given, ok := x.dictionaryItem("Content-Digest", "sha-256").Value.([]byte); ok {
		return bytes.Equal(given, short[:])
	}
	given, _ := x.dictionaryItem("Content-Digest", "sha-512").Value.([]byte)
	return bytes.Equal(given, long[:])
}

// signatureBase returns what was signed (RFC 9421 §2.5), and the components' names.
func (x *exchange) signatureBase(input httpsfv.InnerList) (base []byte, covered []string, err error) {
	written, _ := x.r.Context().Value(writtenHostKey{}).(string)
	derived := map[string]string{
		"@method": x.r.Method, "@scheme": "https", "@authority": strings.TrimSuffix(strings.ToLower(x.r.Host), ":443"),
		"@path": x.r.URL.EscapedPath(), "@query": "?" + x.r.URL.RawQuery, "@target-uri": "https://" + written + x.r.RequestURI,
	}
	for _, component := range input.Items {
		name, _ := component.Value.(string)
		value, ok := derived[name]
		if lines := x.r.Header.Values(name); !ok && lines != nil {
			value, ok = strings.Join(lines, ", "), true
		}
		if member := parameter[string](component.Params, "key"); member != "" {
			item := x.dictionaryItem(name, member)
			if ok = item.Value != nil; ok {
				value, _ = httpsfv.Marshal(item)
			}
		}
		if !ok {
			return nil, nil, fmt.Errorf("covers %q, which the request lacks", name)
		}
		identifier, _ := httpsfv.Marshal(component)
		base, covered = fmt.Appendf(base, "%s: %s\n", identifier, value), append(covered, name)
	}
	params, err := httpsfv.Marshal(httpsfv.List{input})
	return fmt.Appendf(base, `"@signature-params": %s`, params), covered, err
}

// operatorKey returns the public key that a signature names. It returns nil,
// nil if the Company has no way to reach the key directory's host.
func (x *exchange) operatorKey(label, keyID string) (any, error) {
	item := x.dictionaryItem("Signature-Agent", label)
	if item.Value == nil { // older revisions send a bare String
		item, _ = httpsfv.UnmarshalItem(x.r.Header.Values("Signature-Agent"))
	}
	named, _ := item.Value.(string)
	if key, ok := x.co.operatorKeys.Load(named + " " + keyID); ok {
		return key, nil
	}
	directory, err := url.Parse(named)
	if err != nil || directory.Scheme != "https" {
		return nil, errors.New("has a Signature-Agent that names no HTTPS URL")
	}
	if directory.Path == "" {
		directory.Path = "/.well-known/http-message-signatures-directory"
	}
	data, err := x.fetchFromAgent(x.agentAt(directory.Host), directory)
	if errors.Is(err, errNoSuchHost) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var keys jose.JSONWebKeySet
	if err := json.Unmarshal(data, &keys); err != nil {
		return nil, fmt.Errorf("has a malformed key directory: %w", err)
	}
	for _, key := range keys.Keys {
		if key.IsPublic() && thumbprint(&key) == keyID {
			x.co.operatorKeys.Store(named+" "+keyID, key.Key)
			return key.Key, nil
		}
	}
	return nil, fmt.Errorf("has a keyid that is the thumbprint of no public key at %s", directory)
}

// agentAt returns the caller's client ID. A request without a Session has no caller,
// and is taken for that of an agent on host.
func (x *exchange) agentAt(host string) string {
	if x.caller != nil {
		return x.caller.ClientID
	}
	n := x.co.network
	n.mu.RLock()
	defer n.mu.RUnlock()
	for _, clientID := range slices.Sorted(maps.Keys(n.agents)) {
		if strings.HasPrefix(clientID, "https://"+host+"/") {
			return clientID
		}
	}
	return "https://" + host
}
