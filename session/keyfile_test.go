package session_test

import (
	"crypto"
	"crypto/ecdh"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/session"
)

func toPEM(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func toJWK(key any) string { return string(must(jose.JSONWebKey{Key: key}.MarshalJSON())) }

func toUTF16(text string) string {
	return string(must(binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))))
}

func TestAKeyIsReadHoweverItWasSaved(t *testing.T) {
	ec := newP256()
	older := map[string][]byte{"EC": must(x509.MarshalECPrivateKey(ec)), "RSA": x509.MarshalPKCS1PrivateKey(rsaKey())}
	for kind, key := range map[string]crypto.Signer{"EC": ec, "RSA": rsaKey(), "Ed25519": newEd25519()} {
		der := must(x509.MarshalPKCS8PrivateKey(key))
		text := toPEM("PRIVATE KEY", der)
		files := map[string]string{
			"PEM":            text,
			"DER":            string(der),
			"base64 DER":     base64.StdEncoding.EncodeToString(der) + "\n",
			"base64 PEM":     base64.StdEncoding.EncodeToString([]byte(text)),
			"Notepad":        "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
			"PowerShell":     toUTF16(text),
			"indented":       "  " + strings.ReplaceAll(text, "\n", "\n  "),
			"one line":       strings.ReplaceAll(text, "\n", " "),
			"dotenv":         `"` + strings.ReplaceAll(text, "\n", `\n`) + `"`,
			"among others":   "Bag Attributes: caf\xe9\n" + toPEM("EC PARAMETERS", []byte{1}) + text + toPEM("CERTIFICATE", []byte{1}),
			"JWK":            "\ufeff" + toJWK(key) + "\r\n",
			"JWK, in UTF-16": toUTF16(toJWK(key)),
			"JWKS":           `{"keys":[{"kty":"new"},` + toJWK(newP256().Public()) + "," + toJWK(key) + "]}",
		}
		if der := older[kind]; der != nil {
			files["older PEM"], files["older DER"] = toPEM(kind+" PRIVATE KEY", der), string(der)
		}
		for name, file := range files {
			got, err := session.ReadKey([]byte(file))
			if err != nil || !key.(interface{ Equal(crypto.PrivateKey) bool }).Equal(got) {
				t.Errorf("%s, %s: another key, or %v", kind, name, err)
			}
		}
	}
}

func TestAFileWithoutAUsableKeySaysWhyAndShowsNoneOfIt(t *testing.T) {
	key := newP256()
	text := toPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	public := must(x509.MarshalPKIXPublicKey(key.Public()))
	mismatched := decode([]byte(toJWK(newP256())))
	mismatched["d"] = decode([]byte(toJWK(key)))["d"]
	for file, want := range map[string]string{
		" \n":                                     "empty",
		"/home/me/key.pem":                        "not a private key",
		text[:100]:                                "cut short",
		text[:40] + text[60:]:                     "damaged",
		text + text:                               "several",
		string(public):                            "only a public key",
		toPEM("PUBLIC KEY", public):               "only a public key",
		toJWK(key.Public()):                       "only a public key",
		toJWK(key)[:90]:                           "not valid JSON",
		`{"kty":"oct","k":"AAAA"}`:                "cannot sign",
		`{"type":"service_account"}`:              "no complete",
		string(must(json.Marshal(mismatched))):    "do not belong together",
		toPEM("ENCRYPTED PRIVATE KEY", []byte{1}): "encrypted",
		toPEM("OPENSSH PRIVATE KEY", []byte{1}):   "OpenSSH",
		strings.Repeat("A", 1<<20+1):              "size limit of 1 MiB",
		strings.Replace(text, "-\n", "-\nProc-Type: 4,ENCRYPTED\n\n", 1):                        "encrypted",
		string(must(x509.MarshalPKCS8PrivateKey(must(ecdh.X25519().GenerateKey(rand.Reader))))): "cannot sign",
	} {
		_, err := session.ReadKey([]byte(file))
		wantError(t, err, want)
		if err != nil && len(file) > 60 && strings.Contains(err.Error(), file[45:60]) {
			t.Errorf("the error quotes the file: %v", err)
		}
	}
}

func FuzzReadKey(f *testing.F) {
	der := must(x509.MarshalPKCS8PrivateKey(newP256()))
	for _, seed := range []string{string(der), toPEM("PRIVATE KEY", der), toJWK(newP256()), toJWK(newEd25519()), `{"keys":[null]}`, "-----BEGIN "} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if key, err := session.ReadKey(data); (key == nil) == (err == nil) || key != nil && key.Public() == nil {
			t.Errorf("got %T and %v", key, err)
		}
	})
}
