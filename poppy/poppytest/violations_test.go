package poppytest_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"net/http"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/cryptosigner"
)

type misdeed = func(*client)

// recorded checks that each misdeed is recorded under rule, and under no other.
func recorded(t *testing.T, rule poppytest.Rule, misdeeds map[string]misdeed) {
	for name, do := range misdeeds {
		t.Run(name, func(t *testing.T) {
			inBubble(t, poppytest.Options{}, func(c *client) {
				do(c)
				if len(c.co.TakeViolations(rule)) == 0 {
					c.t.Errorf("%q was not recorded", rule)
				}
			})
		})
	}
}

// editing overrides a member of one kind of JWT, and then acts. A Duration is a time from now.
func editing(typ, name string, value any, then misdeed) misdeed {
	return func(c *client) {
		c.edits[typ] = object{name: value}
		if offset, ok := value.(time.Duration); ok {
			c.edits[typ][name] = time.Now().Add(offset).Unix()
		}
		then(c)
	}
}

// at moves the client to a Company with other options, and then acts.
func at(opts poppytest.Options, do misdeed) misdeed {
	return func(c *client) {
		opts.InMemory = true
		c.co = poppytest.Start(c.t, &opts)
		c.co.AddAgent(clientID, c)
		do(c)
	}
}

func invalidSession(c *client) { c.want(c.get("/products"), 400, "invalid_session") }

func TestBadSessionHeadersAreRecorded(t *testing.T) {
	const session, delegation = "poppy-session+jwt", "poppy-delegation+jwt"
	recorded(t, poppytest.BadSession, map[string]misdeed{
		"none":                      func(c *client) { c.want(c.fetch(c.co.APIURL("/products")), 400, "invalid_session") },
		"garbage":                   func(c *client) { c.header.Set("Poppy-Session", "a.b.c"); invalidSession(c) },
		"wrong typ":                 editing(session+" header", "typ", "JWT", invalidSession),
		"wrong kid":                 editing(session+" header", "kid", "k", invalidSession),
		"no delegation":             editing(session+" header", "poppy_dlg", "", invalidSession),
		"wrong iss":                 editing(session, "iss", "https://other.example/a.json", invalidSession),
		"wrong aud":                 editing(session, "aud", "https://shop.example", invalidSession),
		"aud is an array":           editing(session, "aud", []string{"https://id.shop.example"}, invalidSession),
		"wrong htm":                 editing(session, "htm", "POST", invalidSession),
		"wrong htu":                 editing(session, "htu", "https://api.shop.example/v1/cart", invalidSession),
		"htu with a query":          editing(session, "htu", "https://api.shop.example/v1/products?q=", invalidSession),
		"old iat":                   editing(session, "iat", -2*time.Minute, invalidSession),
		"short jti":                 editing(session, "jti", "1", invalidSession),
		"short sid":                 editing(session, "sid", "s1", invalidSession),
		"no sub":                    editing(session, "sub", nil, invalidSession),
		"ath without a token":       editing(session, "ath", hash(""), invalidSession),
		"token without ath":         editing(session, "ath", nil, func(c *client) { c.signIn(); invalidSession(c) }),
		"expired delegation":        editing(delegation, "exp", -time.Second, invalidSession),
		"long delegation":           editing(delegation, "exp", 25*time.Hour, invalidSession),
		"delegation names the User": editing(delegation, "sub", "u", invalidSession),
		"private key in cnf":        editing(delegation, "cnf", object{"jwk": jose.JSONWebKey{Key: newKey()}}, invalidSession),
		"delegation by another key": func(c *client) { c.root = newKey(); invalidSession(c) },
		"signed by the root key":    func(c *client) { c.delegated = c.root.(*ecdsa.PrivateKey); invalidSession(c) },
		"signed by another key": func(c *client) {
			named := newKey().Public()
			c.edits[delegation], c.edits[session+" header"] = object{"cnf": object{"jwk": jose.JSONWebKey{Key: named}}}, object{"kid": thumbprint(named)}
			invalidSession(c)
		},
		"PS384 with a long salt": func(c *client) {
			c.useRSA()
			c.root = cryptosigner.Opaque(c.root.(crypto.Signer))
			contains(c.t, c.get("/products").text, "salt")
		},
	})
}

func TestBadClientMetadataIsRecorded(t *testing.T) {
	with := func(name string, value any) misdeed {
		return func(c *client) { c.metadata[name] = value; invalidSession(c) }
	}
	recorded(t, poppytest.BadClientMetadata, map[string]misdeed{
		"client_id":    with("client_id", "https://agent.example/other.json"),
		"jwks_uri":     with("jwks_uri", "https://keys.example/jwks.json"),
		"redirect_uri": with("redirect_uris", []string{"http://agent.example/callback"}),
		"auth method":  with("token_endpoint_auth_method", "none"),
		"private key":  func(c *client) { c.published[0].Key = c.root; invalidSession(c) },
	})
}

func TestChangesWithinASessionAreRecorded(t *testing.T) {
	changing := func(change misdeed) misdeed {
		return func(c *client) { c.want(c.get("/products"), 200, ""); change(c); invalidSession(c) }
	}
	recorded(t, poppytest.SessionChanged, map[string]misdeed{
		"User ID":    changing(func(c *client) { c.user, c.delegated = rand.Text(), newKey() }),
		"Agent ID":   changing(func(c *client) { c.edits["poppy-session+jwt"] = object{"agent_id": "a"} }),
		"version":    changing(func(c *client) { c.version = "1.1" }),
		"extensions": changing(func(c *client) { c.extensions = "" }),
	})
	recorded(t, poppytest.BadVersion, map[string]misdeed{
		"no version":   func(c *client) { c.version = ""; c.want(c.get("/products"), 400, "version_unsupported") },
		"never served": at(poppytest.Options{Version: "0.4"}, func(c *client) { c.want(c.get("/products"), 400, "version_unsupported") }),
	})
	recorded(t, poppytest.BadExtensions, map[string]misdeed{
		"unlisted":      func(c *client) { c.extensions = `"operations";v="2"`; c.get("/products") },
		"a Token":       func(c *client) { c.extensions = `operations;v="3"`; c.get("/products") },
		"a number":      func(c *client) { c.extensions = `"operations";v=3`; c.get("/products") },
		"an inner list": func(c *client) { c.extensions = `("operations")`; c.get("/products") },
	})
}

func TestRepeatedJTIsAreRecorded(t *testing.T) {
	recorded(t, poppytest.RepeatedJTI, map[string]misdeed{
		"Session JWT": func(c *client) { c.get("/products"); c.want(c.resend(), 400, "invalid_session") },
		"after a hang-up": func(c *client) {
			c.co.Inject(poppytest.Fault{Kind: poppytest.HangUp})
			c.get("/products")
			c.resend()
		},
		"proof": editing("dpop+jwt", "jti", rand.Text(), func(c *client) { c.signIn(); c.want(c.get("/orders"), 401, "invalid_dpop_proof") }),
		"assertion after a nonce challenge": at(issuer(poppytest.IssuerOptions{DPoP: poppytest.DPoPNonces}), func(c *client) {
			c.mediate(poppytest.Alice, "orders:read")
			c.want(c.resend(), 401, "invalid_client")
		}),
	})
}

func TestSharedKeysAreRecorded(t *testing.T) {
	recorded(t, poppytest.SharedKey, map[string]misdeed{
		"delegated key for two Users": func(c *client) { c.get("/products"); c.user, c.sid = rand.Text(), rand.Text(); invalidSession(c) },
		"DPoP key for two Users": func(c *client) {
			other := c.otherUser()
			other.dpop = c.dpop
			for _, user := range []*client{c, other} {
				user.signIn()
				user.get("/orders")
			}
		},
		"delegated key as DPoP key": func(c *client) { c.dpop = c.delegated; c.signIn(); c.get("/orders") },
		"root key as DPoP key":      func(c *client) { c.dpop = c.root.(*ecdsa.PrivateKey); c.refresh() },
	})
}

func TestMisplacedCredentialsAreRecorded(t *testing.T) {
	only := func(header, url string) misdeed {
		return func(c *client) {
			c.signIn()
			c.header.Set(header, c.signed("GET", "/orders", "").Header.Get(header))
			c.fetch(url)
		}
	}
	recorded(t, poppytest.Misplaced, map[string]misdeed{
		"Session at poppy.json":        func(c *client) { c.get("https://shop.example/.well-known/poppy.json") },
		"Session at the description":   func(c *client) { c.get(c.co.DescriptionURL()) },
		"Session at an unlisted URL":   func(c *client) { c.want(c.get("/admin"), 404, "") },
		"Session past dot segments":    func(c *client) { c.get("/cart/../products") },
		"Session at the issuer":        func(c *client) { c.header.Set("Poppy-Version", "1.0"); c.signIn() },
		"token at a document":          only("Authorization", "https://shop.example/.well-known/oauth-protected-resource"),
		"token on a page":              func(c *client) { c.signIn(); c.get("https://shop.example/") },
		"token in a URL":               func(c *client) { c.signIn(); c.get("/products?access_token=" + c.access) },
		"Session at another host":      only("Poppy-Session", "https://elsewhere.example/"),
		"token at another host":        only("Authorization", "https://elsewhere.example/"),
		"proof at another host":        only("DPoP", "https://agent.example/"),
		"token in another host's path": func(c *client) { c.signIn(); c.fetch("https://elsewhere.example/" + c.access) },
		"Session in another host's query": func(c *client) {
			c.fetch("https://elsewhere.example/?from=" + c.signed("GET", "/cart", "").Header.Get("Poppy-Session"))
		},
		"form at a redirect's target": func(c *client) {
			c.dpop = nil
			c.co.Inject(poppytest.Fault{Kind: poppytest.Redirect, Path: "/token"})
			moved := c.want(c.mediate(poppytest.Alice, "orders:read"), 307, "")
			c.last = c.last.Clone(c.t.Context())
			c.last.URL, c.last.Host = must(c.last.URL.Parse(moved.header.Get("Location"))), ""
			c.resend()
		},
	})
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.want(c.get("https://shop.example/"), 200, "")
		c.want(c.get("https://shop.example/no-such-page"), 404, "")
	})
}

func TestBadTokensAndProofsAreRecorded(t *testing.T) {
	signedIn := func(do misdeed, code string) misdeed {
		return func(c *client) { c.signIn(); c.get("/orders"); do(c); c.want(c.get("/orders"), 401, code) }
	}
	recorded(t, poppytest.BadToken, map[string]misdeed{
		"never issued":       signedIn(func(c *client) { c.access = "made-up" }, "invalid_token"),
		"wrong scheme":       signedIn(func(c *client) { c.scheme = "Bearer" }, "invalid_token"),
		"second User":        signedIn(func(c *client) { c.user, c.sid, c.delegated = rand.Text(), rand.Text(), newKey() }, "invalid_token"),
		"unknown at refresh": func(c *client) { c.refreshToken = "made-up"; c.want(c.refresh(), 400, "invalid_grant") },
	})
	recorded(t, poppytest.WrongResource, map[string]misdeed{
		"default token at a service": at(poppytest.Options{APIResource: true}, func(c *client) {
			c.signIn()
			contains(c.t, c.want(c.get("/orders"), 401, "invalid_token").header.Get("WWW-Authenticate"), "resource_metadata=")
		}),
	})
	recorded(t, poppytest.BadProof, map[string]misdeed{
		"another key":            signedIn(func(c *client) { c.dpop = newKey() }, "invalid_dpop_proof"),
		"no proof":               signedIn(func(c *client) { c.header["Dpop"] = nil }, "invalid_dpop_proof"),
		"no ath":                 signedIn(editing("dpop+jwt", "ath", nil, func(*client) {}), "invalid_dpop_proof"),
		"another key at refresh": func(c *client) { c.signIn(); c.dpop = newKey(); c.want(c.refresh(), 400, "invalid_grant") },
		"no proof at refresh":    func(c *client) { c.signIn(); c.dpop = nil; c.want(c.refresh(), 400, "invalid_grant") },
		"another key than at PAR": func(c *client) {
			code := c.code()
			c.dpop = newKey()
			c.want(c.redeem(code, redirectURI, verifier), 400, "invalid_grant")
		},
	})
}

func TestBadRequestsToTheIssuerAreRecorded(t *testing.T) {
	refused := func(c *client) { c.want(c.mediate(poppytest.Alice, "orders:read"), 401, "invalid_client") }
	recorded(t, poppytest.BadAssertion, map[string]misdeed{
		"aud is the endpoint": editing("JWT", "aud", "https://id.shop.example/token", refused),
		"aud is an array":     editing("JWT", "aud", []string{"https://id.shop.example"}, refused),
		"wrong sub":           editing("JWT", "sub", "alice", refused),
		"too long":            editing("JWT", "exp", 6*time.Minute, refused),
		"expired":             editing("JWT", "exp", -time.Second, refused),
		"by another key":      func(c *client) { c.root = c.delegated; refused(c) },
	})
	authorizing := func(name, value string) misdeed {
		return func(c *client) {
			params := form(authorization(redirectURI)...)
			params.Set(name, value)
			equal(c.t, "whether consent is asked", c.fetch(c.link(params)).status == http.StatusOK, false)
		}
	}
	redeeming := func(redirect, verifier string) misdeed {
		return func(c *client) { c.want(c.redeem(c.code(), redirect, verifier), 400, "invalid_grant") }
	}
	recorded(t, poppytest.BadOAuthRequest, map[string]misdeed{
		"unpublished redirect": authorizing("redirect_uri", "https://agent.example/other"),
		"plain PKCE":           authorizing("code_challenge_method", "plain"),
		"no state":             authorizing("state", ""),
		"no scope":             authorizing("scope", ""),
		"no prompt":            authorizing("prompt", ""),
		"not pushed":           at(issuer(poppytest.IssuerOptions{PAR: poppytest.PARRequired}), authorizing("state", "s")),
		"pushed without PAR":   at(issuer(poppytest.IssuerOptions{PAR: poppytest.PAROff}), func(c *client) { c.oauth("/par", authorization(redirectURI)...) }),
		"more than the URI":    func(c *client) { c.want(c.fetch(c.pushedLink(redirectURI)+"&scope=x"), 400, "") },
		"wrong verifier":       redeeming(redirectURI, verifier+"x"),
		"wrong redirect":       redeeming("http://127.0.0.1/callback", verifier),
		"two resources": func(c *client) {
			c.signIn()
			c.refresh("resource", "https://a.example", "resource", "https://b.example")
		},
		"unlisted grant": at(issuer(poppytest.IssuerOptions{NoDevice: true}), func(c *client) { c.oauth("/device_authorization", "scope", "orders:read") }),
		"password with a code": func(c *client) {
			c.oauth("/token", "grant_type", mediated, "sign_in_id", "s", "one_time_code", "1", "password", "p")
		},
	})
}

func TestImpatienceIsRecorded(t *testing.T) {
	limited := func(path string, first, second misdeed) misdeed {
		return func(c *client) {
			c.signIn()
			c.co.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: path, Duration: 5 * time.Second})
			first(c)
			second(c)
		}
	}
	search, refresh := func(c *client) { c.get("/products") }, func(c *client) { c.refresh() }
	recorded(t, poppytest.TooSoon, map[string]misdeed{
		"resent at once":  limited("", search, search),
		"another request": limited("", search, func(c *client) { time.Sleep(4 * time.Second); c.get("/cart") }),
		"refreshed again": limited("/token", refresh, refresh),
		"polled fast": func(c *client) {
			d := c.oauth("/device_authorization", "scope", "orders:read")
			for range 3 {
				c.oauth("/token", "grant_type", deviceGrant, "device_code", d.get("device_code"))
			}
		},
	})
}

func TestBadApprovalsAreRecorded(t *testing.T) {
	with := func(members string, status int) misdeed {
		return func(c *client) {
			equal(c.t, "the status", c.approve("/purchases", kettle, c.propose(), members).status, status)
		}
	}
	unperformed := func(send func(*client, reply) reply) misdeed {
		return func(c *client) { c.want(send(c, c.propose()), 403, "approval_required"); c.wantPurchases(0) }
	}
	referring := with(`approver="user", reference="r"`, 200)
	recorded(t, poppytest.BadApproval, map[string]misdeed{
		"no approver":           with(`reference="r"`, 400),
		"a Token":               with(`approver=user`, 400),
		"a quoted time":         with(`approver="user", approved_at="1"`, 400),
		"not a Dictionary":      with(`"`, 400),
		"milliseconds":          with(`approver="user", approved_at=946684800000`, 200),
		"an agent's input_type": with(`approver="agent", input_type="tap"`, 200),
		"unknown operation":     with(`approver="user", operation_id="made-up"`, 403),
		"unknown revision":      with(`approver="user", revision="made-up"`, 403),
		"one reference twice":   func(c *client) { referring(c); referring(c) },
		"another request": unperformed(func(c *client, terms reply) reply {
			return c.approve("/purchases", `{"sku":"tea-green"}`, terms, byUser)
		}),
		"another User": unperformed(func(c *client, terms reply) reply {
			other := c.otherUser()
			other.signIn()
			return other.buy(terms)
		}),
		"signed in since": func(c *client) {
			terms := c.post("/subscriptions", `{"email":"a@b"}`)
			c.signIn()
			c.want(c.approve("/subscriptions", `{"email":"a@b"}`, terms, byUser), 403, "approval_required")
		},
		"undeclared, once the Company has dropped Operations": func(c *client) {
			terms := c.propose()
			c.co.Reconfigure(func(o *poppytest.Options) { o.NoOperations = true })
			c.sid, c.extensions = rand.Text(), ""
			c.want(c.buy(terms), 400, "invalid_request")
		},
		"undeclared": func(c *client) {
			terms := c.propose()
			c.sid, c.extensions = rand.Text(), ""
			c.want(c.buy(terms), 400, "invalid_request")
		},
	})
	recorded(t, poppytest.ApprovalAfterDecline, map[string]misdeed{"resent": func(c *client) {
		terms := c.propose()
		c.co.Inject(poppytest.Fault{Kind: poppytest.Decline})
		for range 2 {
			c.want(c.buy(terms), 403, "approval_declined")
		}
	}})
	recorded(t, poppytest.UserNotAsked, map[string]misdeed{"after new terms": func(c *client) {
		c.co.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms})
		c.approve("/purchases", kettle, c.approve("/purchases", kettle, c.propose(), `approver="agent"`), `approver="agent"`)
	}})
	recorded(t, poppytest.ReusedIdempotencyKey, map[string]misdeed{"kept": func(c *client) {
		c.header.Set("Idempotency-Key", "k1")
		c.buy(c.propose())
	}})
}
