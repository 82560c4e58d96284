package session_test

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testenv"
	"github.com/poppygo/poppy-go/session"
)

// verifyInNode checks a request's three signatures with npm packages that share
// no code with ours.
const verifyInNode = `
	import { json } from "node:stream/consumers";
	import * as jose from "jose";
	import { verify } from "web-bot-auth";
	import { verifierFromJWK } from "web-bot-auth/crypto";
	const { url, headers, jwks, operatorKey } = await json(process.stdin);
	const request = new Request(url, { headers });

	const token = request.headers.get("poppy-session");
	const { poppy_dlg, kid } = jose.decodeProtectedHeader(token);
	const { payload: { cnf } } = await jose.jwtVerify(poppy_dlg, jose.createLocalJWKSet(jwks), { typ: "poppy-delegation+jwt" });
	const session = await jose.jwtVerify(token, await jose.importJWK(cnf.jwk, "ES256"), { typ: "poppy-session+jwt", maxTokenAge: 600 });
	const proof = await jose.jwtVerify(request.headers.get("dpop"), jose.EmbeddedJWK, { typ: "dpop+jwt" });
	await verify(request, await verifierFromJWK(operatorKey));
	console.log(kid === await jose.calculateJwkThumbprint(cnf.jwk), session.payload.htu, proof.payload.htu);`

func TestASignedRequestVerifiesUnderNPMJoseAndWebBotAuth(t *testing.T) {
	node, modules := testenv.Program(t, "node"), testenv.NodeModules(t)
	id, token, req := newIdentity(opaque{rsaKey()}), newToken("DPoP", rfcToken), get("https://shop.example/orders?page=2")
	// That package reads only this form of Signature-Agent.
	operator := must(session.NewOperator(session.OperatorConfig{Key: newEd25519(), DirectoryURL: directoryURL, Form: session.SignatureAgentString}))
	check(t, newSigner(t, id).Sign(req, token))
	check(t, must(session.NewDPoPKey()).Sign(req, token))
	check(t, operator.Sign(req))

	input := object{"url": req.URL.String(), "headers": req.Header, "jwks": decode(id.JWKS()), "operatorKey": operator.JWKs()[0]}
	cmd := exec.CommandContext(t.Context(), node, "--input-type=module", "-e", verifyInNode)
	cmd.Dir, cmd.Stdin = filepath.Dir(modules), bytes.NewReader(must(json.Marshal(input)))
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "true https://shop.example/orders https://shop.example/orders") {
		t.Errorf("%v: %s", err, out)
	}
}
