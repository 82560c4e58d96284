package jws

import (
	"bytes"
	"encoding/asn1"
	"encoding/json"
	"math/big"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

func newTestEncoder(tb testing.TB, padding string) *Encoder {
	tb.Helper()
	key, err := GenerateKey()
	if err != nil {
		tb.Fatal(err)
	}
	encoder, err := NewEncoder(key, map[string]string{"alg": ES256, "typ": "test+jwt", "pad": padding})
	if err != nil {
		tb.Fatal(err)
	}
	return encoder
}

// signAndVerify returns the claims of a new token, as go-jose verifies them.
func signAndVerify(t *testing.T, e *Encoder, claims Claims) map[string]any {
	t.Helper()
	token, err := e.Sign(&claims)
	if err != nil {
		t.Error(err)
		return nil
	}
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		t.Error(err)
		return nil
	}
	payload, err := signed.Verify(&e.Key().PublicKey)
	var got map[string]any
	if err != nil || json.Unmarshal(payload, &got) != nil {
		t.Errorf("payload %q: %v", payload, err)
	}
	return got
}

func TestTokensVerifyUnderGoJoseWhereverTheHeaderEndsInAHashBlock(t *testing.T) {
	for length := range 100 {
		e := newTestEncoder(t, strings.Repeat("x", length))
		signAndVerify(t, e, Claims{Method: "GET", Authority: "shop.example", Path: "/"})
	}
}

func TestTheSigningInputIsTheOneThatGoJoseWrites(t *testing.T) {
	e := newTestEncoder(t, "x")
	ours, err := e.Sign(&Claims{Method: "GET", Authority: "shop.example", Path: "/"})
	if err != nil {
		t.Fatal(err)
	}
	parsed, _ := jose.ParseSignedCompact(ours, []jose.SignatureAlgorithm{jose.ES256})
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: e.Key()}, new(jose.SignerOptions).WithType("test+jwt").WithHeader("pad", "x"))
	signed, _ := signer.Sign(parsed.UnsafePayloadWithoutVerification())
	theirs, _ := signed.CompactSerialize()
	if end := strings.LastIndex(theirs, "."); len(ours) != len(theirs) || ours[:end] != theirs[:end] {
		t.Errorf("ours    %s\ngo-jose %s", ours, theirs)
	}
}

func TestConcurrentTokensKeepTheirOwnClaimsAndIDs(t *testing.T) {
	e := newTestEncoder(t, "")
	var ids sync.Map
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			path := "/" + strings.Repeat("p", i*3000) // some too large to be pooled
			for range 20 {
				got := signAndVerify(t, e, Claims{Method: "GET", Authority: "shop.example", Path: path})
				if _, seen := ids.LoadOrStore(got["jti"], true); seen || got["htu"] != "https://shop.example"+path {
					t.Errorf("jti %v repeated, or another token's htu", got["jti"])
				}
			}
		})
	}
	wg.Wait()
}

func FuzzAnyTextInAClaimStaysText(f *testing.F) {
	for _, seed := range []string{"plain", `","admin":"1`, `back\slash`, "\x00\n\t\x7f", "é\u2028😀", "\xff\xfe", "<&>"} {
		f.Add(seed)
	}
	e := newTestEncoder(f, "")
	f.Fuzz(func(t *testing.T, text string) {
		text += "."
		got := signAndVerify(t, e, Claims{
			Fixed: Members("sub", text, "absent", ""), Method: text, Authority: text, Path: text,
			IssuedAt: time.Unix(1800000000, 0), TokenHash: text, Nonce: text,
		})
		valid := string([]rune(text)) // each bad byte becomes U+FFFD
		want := map[string]any{"sub": valid, "htm": valid, "htu": "https://" + valid + valid, "ath": valid, "nonce": valid, "iat": 1.8e9, "jti": got["jti"]}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestShortAndHighSignatureHalvesArePaddedTo32Bytes(t *testing.T) {
	for _, want := range [][SignatureSize]byte{{31: 1, 63: 2}, {0: 0x80, 32: 0xff}, {1: 0x80, 34: 0x7f}} {
		if got, ok := FromDER(ToDER(want)); !ok || got != want {
			t.Errorf("got %x, want %x", got, want)
		}
	}
}

func FuzzFromDERAgreesWithASN1(f *testing.F) {
	valid := ToDER([SignatureSize]byte{0: 0x80, 40: 1})
	for _, seed := range [][]byte{nil, valid, valid[:20], append(bytes.Clone(valid), 0), {0x30, 6, 2, 1, 0x80, 2, 1, 1}, {0x30, 3, 2, 9, 1}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, der []byte) {
		got, ok := FromDER(der)
		var parsed struct{ R, S *big.Int }
		if _, err := asn1.Unmarshal(der, &parsed); err != nil {
			return
		}
		fits := func(n *big.Int) bool { return n.Sign() >= 0 && n.BitLen() <= 256 }
		canonical, _ := asn1.Marshal(parsed)
		want := fits(parsed.R) && fits(parsed.S) && bytes.Equal(canonical, der)
		if ok != want || ok && !bytes.Equal(ToDER(got), der) {
			t.Errorf("FromDER(%x) = %x, %t", der, got, ok)
		}
	})
}

func TestThumbprintsMatchTheExamplesOfTheRFCs(t *testing.T) {
	for _, example := range []struct{ source, jwk, want string }{
		{"RFC 7638 §3.1", `{"kty":"RSA","e":"AQAB","n":"0vx7agoebGcQSuuPiLJXZptN9nndrQmbXEps2aiAFbWhM78LhWx4cbbfAAtVT86zwu1RK7aPFFxuhDR1L6tSoc_BJECPebWKRXjBZCiFV4n3oknjhMstn64tZ_2W-5JsGY4Hc5n9yBXArwl93lqt7_RN5w6Cf0h4QyQ5v-65YGjQR0_FDW2QvzqY368QQMicAtaSqzs8KJZgnYb9c7d0zgdAZHzu6qMQvRL5hajrn1n91CbOpbISD08qNLyrdkt-bFTWhAI4vMQFh6WeZu0fM4lFd2NcRwr3XPksINHaQ-G_xBniIqbw0Ls1jF44-csFCur-kEgU8awapJzKnqDKgw"}`, "NzbLsXh8uDCcd-6MNwXF4W_7noWXFZAfHkxZsRGC9Xs"},
		{"RFC 8037 §A.3", `{"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}`, "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"},
		{"RFC 9449 §6.1", `{"kty":"EC","crv":"P-256","x":"l8tFrhx-34tV3hRICRDY9zCkDlpBhF42UQUfWVAWBFs","y":"9VE4jf_Ok_o64zbTTlcuNJajHmt6v9TDVrU0CdvGRDA"}`, "0ZcOCORZNYy-DWpqq30jZyJGHTN0d2HglBV3uiguA4I"},
	} {
		var jwk jose.JSONWebKey
		if err := jwk.UnmarshalJSON([]byte(example.jwk)); err != nil {
			t.Fatal(err)
		}
		if got, err := Thumbprint(jwk.Key); got != example.want {
			t.Errorf("%s: got %q, %v", example.source, got, err)
		}
	}
}

func TestAKeySurvivesExport(t *testing.T) {
	key := newTestEncoder(t, "").Key()
	if got, err := ImportKey(ExportKey(key)); err != nil || !got.Equal(key) {
		t.Errorf("got another key, or %v", err)
	}
	for _, bad := range []string{"", "!", "AAAA", strings.Repeat("A", 43), strings.Repeat("_", 43)} {
		if _, err := ImportKey(bad); err == nil {
			t.Errorf("%q was imported", bad)
		}
	}
}
