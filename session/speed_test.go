package session_test

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/bench"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/session"
)

// rawSignature is the floor: one hedged P-256 signature of a ready digest.
func rawSignature() func() {
	key, digest := newP256(), sha256.Sum256(nil)
	return func() { must(ecdsa.SignASN1(rand.Reader, key, digest[:])) }
}

// minting signs one request over and over, as from a header with nothing in it.
func minting(tb testing.TB, sign func(*http.Request, *session.AccessToken) error) func() {
	req := get("https://api.shop.example/v1/orders/o_1234/items?page=2")
	token := newToken("DPoP", strings.Repeat("t", 800))
	return func() {
		clear(req.Header)
		if err := sign(req, token); err != nil {
			tb.Fatal(err)
		}
	}
}

func mintingSessionJWTs(tb testing.TB) func() {
	return minting(tb, newSigner(tb, newIdentity(newP256())).Sign)
}

func mintingProofs(tb testing.TB) func() {
	key := must(session.NewDPoPKey())
	key.Observe(get("https://api.shop.example/").URL, nonceHeader("eyJ7S_zG.eyJH0-Z.HX4w-7v"))
	return minting(tb, key.Sign)
}

func TestMintingAllocatesAtMostThreeTimesMoreThanARawSignature(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector changes allocation counts")
	}
	floor := testing.AllocsPerRun(200, rawSignature())
	for name, mint := range map[string]func(){"Session JWT": mintingSessionJWTs(t), "DPoP proof": mintingProofs(t)} {
		// A new request's header takes one more, when its first field is set.
		if got := testing.AllocsPerRun(200, mint) + 1; got > floor+3 {
			t.Errorf("a %s takes %v allocations, and a raw signature %v", name, got, floor)
		}
	}
}

// An idle Session has 4 KiB for everything, of which this is the largest part.
func TestADelegationAndItsSignerHoldUnder2560Bytes(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector changes allocation sizes")
	}
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	id, signers := newIdentity(newP256()), make([]*session.Signer, 500)
	before := live()
	for i := range signers {
		signers[i] = newSigner(t, id)
		check(t, signers[i].Sign(get("https://shop.example/"), nil)) // crypto/ecdsa keeps more for a key in use
	}
	each := (live() - before) / int64(len(signers))
	runtime.KeepAlive(signers)
	t.Logf("%d bytes each", each)
	if each > 2560 {
		t.Fail()
	}
}

func BenchmarkSessionJWT(b *testing.B) { bench.Compare(b, mintingSessionJWTs(b), rawSignature()) }

func BenchmarkDPoPProof(b *testing.B) { bench.Compare(b, mintingProofs(b), rawSignature()) }
