package session

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/go-jose/go-jose/v4"
)

// maxKeyFile is far more than any key needs, with its certificates.
const maxKeyFile = 1 << 20

// No error here wraps a parser's, which could quote the key.
var (
	errNotKey       = errors.New("it is not a private key in PEM, DER or JWK form")
	errPublicKey    = errors.New("it holds only a public key or a certificate: give the private key's file")
	errEncryptedKey = errors.New("it is encrypted: decrypt it with `openssl pkey -in FILE -out NEWFILE`")
	errOpenSSHKey   = errors.New("it is in OpenSSH's format: make a key for the agent alone, with `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256`")
	errSeveralKeys  = errors.New("it holds several private keys: keep one in each file")
)

// pemBlock is more lenient than encoding/pem, which needs every line break just
// where it was.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

// ReadKey reads a private key from the contents of a file or an environment
// variable, of up to 1 MiB.
//
// It takes PKCS 8, SEC 1 and PKCS 1 as PEM, DER or base64, and a JWK or a JWKS of
// one key. Text may have a byte-order mark, be UTF-16, be indented, or have its
// line breaks as CRLF, spaces or a literal \n. Certificates and parameters
// beside the key are passed over. Whether the key is of a usable type is for
// [NewIdentity] or [NewOperator] to say.
func ReadKey(data []byte) (crypto.Signer, error) {
	signer, err := readKey(data)
	if err != nil {
		return nil, fmt.Errorf("reading a key: %w", err)
	}
	return signer, nil
}

func readKey(data []byte) (crypto.Signer, error) {
	if len(data) > maxKeyFile {
		return nil, bounded.Exceeded("it", maxKeyFile)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	if signer, err := readDER(data); !errors.Is(err, errNotKey) {
		return signer, err
	}
	// PEM is read even with a comment that is not UTF-8.
	text := strings.Trim(string(plaintext.Decode(data)), " \t\r\n\"'")
	switch {
	case strings.Contains(text, "-----BEGIN "):
		return readPEM(text)
	case strings.HasPrefix(text, "{"):
		return readJWK([]byte(text))
	}
	return readBase64(text)
}

func readPEM(text string) (crypto.Signer, error) {
	blocks := pemBlock.FindAllStringSubmatch(text, -1)
	if len(blocks) == 0 {
		return nil, errors.New("its PEM has no END line: it may have been cut short")
	}
	var bodies []string
	missing := errNotKey
	for _, block := range blocks {
		switch label, body := block[1], block[2]; {
		case label == "ENCRYPTED PRIVATE KEY", strings.Contains(body, ",ENCRYPTED"):
			return nil, errEncryptedKey
		case label == "OPENSSH PRIVATE KEY":
			return nil, errOpenSSHKey
		case strings.HasSuffix(label, "PRIVATE KEY"):
			bodies = append(bodies, body)
		case strings.HasSuffix(label, "PUBLIC KEY"), label == "CERTIFICATE":
			missing = errPublicKey
		}
	}
	switch len(bodies) {
	case 0:
		return nil, missing
	case 1:
		signer, err := readBase64(bodies[0])
		if errors.Is(err, errNotKey) {
			return nil, errors.New("its PEM block is damaged, or holds a kind of key that Go does not support")
		}
		return signer, err
	}
	return nil, errSeveralKeys
}

var unwrap = strings.NewReplacer(`\n`, "", `\r`, "", " ", "", "\t", "", "\r", "", "\n", "", "=", "")

func readBase64(text string) (crypto.Signer, error) {
	data, err := base64.RawStdEncoding.DecodeString(unwrap.Replace(text))
	if err != nil {
		return nil, errNotKey
	}
	// Secret stores often hold a whole file in base64.
	if bytes.Contains(data, []byte("-----BEGIN ")) {
		return readPEM(string(data))
	}
	return readDER(data)
}

func readDER(der []byte) (crypto.Signer, error) {
	if private, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return asSigner(private)
	}
	if private, err := x509.ParseECPrivateKey(der); err == nil {
		return private, nil
	}
	if private, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return private, nil
	}
	if _, err := x509.ParsePKIXPublicKey(der); err == nil {
		return nil, errPublicKey
	}
	return nil, errNotKey
}

func readJWK(text []byte) (crypto.Signer, error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(text, &set) != nil {
		return nil, errors.New("it begins like a JWK, but is not valid JSON")
	}
	if set.Keys == nil {
		set.Keys = []json.RawMessage{text}
	}
	var found []any
	missing := errors.New("it is JSON, but holds no complete EC, RSA or Ed25519 JWK")
	for _, member := range set.Keys {
		var jwk jose.JSONWebKey
		switch err := jwk.UnmarshalJSON(member); {
		case err != nil:
		case jwk.IsPublic():
			missing = errPublicKey
		default:
			found = append(found, jwk.Key)
		}
	}
	switch len(found) {
	case 0:
		return nil, missing
	case 1:
		return asSigner(found[0])
	}
	return nil, errSeveralKeys
}

// asSigner passes a key through PKCS 8, which checks it and derives the public
// half anew: a JWK states both halves, and they may not match.
func asSigner(private any) (crypto.Signer, error) {
	signer, ok := private.(crypto.Signer)
	if !ok {
		return nil, errors.New("it is a kind of key that cannot sign")
	}
	errDamaged := errors.New("its private and public halves do not belong together")
	der, err := x509.MarshalPKCS8PrivateKey(signer)
	if err != nil {
		return nil, errDamaged
	}
	derived, err := x509.ParsePKCS8PrivateKey(der)
	if same, ok := derived.(interface{ Equal(crypto.PrivateKey) bool }); err != nil || !ok || !same.Equal(signer) {
		return nil, errDamaged
	}
	return signer, nil
}
