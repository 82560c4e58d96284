// Reads a JSON list of checks from stdin, and prints for each {value} or {error}.
import { createHash, verify as verifyBytes } from "node:crypto";
import { json } from "node:stream/consumers";
import * as jose from "jose";
import { parseDictionary, parseItem, parseList, serializeDictionary, serializeItem, serializeList, Token } from "structured-headers";
import { jwkToKeyID, verify } from "web-bot-auth";
import { helpers, verifierFromJWK } from "web-bot-auth/crypto";

function demand(holds, what) {
  if (!holds) throw new Error(`wrong ${what}`);
}

const verifyDelegation = (jwt, { jwks, clientID }) =>
  jose.jwtVerify(jwt, jose.createLocalJWKSet(jwks), { typ: "poppy-delegation+jwt", issuer: clientID, requiredClaims: ["exp", "iat", "jti", "cnf"] });

function demandBinding({ htm, htu, ath }, { method, url, token }) {
  demand(htm === method && htu === url.split("?")[0], "target");
  demand(ath === (token ? createHash("sha256").update(token).digest("base64url") : undefined), "ath");
}

// The checks of JWTs return the algorithm.
const checks = {
  async assertion({ jwt, jwks, clientID, audience }) {
    const { payload, protectedHeader } = await jose.jwtVerify(jwt, jose.createLocalJWKSet(jwks), {
      issuer: clientID, subject: clientID, maxTokenAge: 300, requiredClaims: ["exp", "jti"],
    });
    demand(payload.aud === audience, "aud");
    return protectedHeader.alg;
  },

  delegation: async (c) => (await verifyDelegation(c.jwt, c)).protectedHeader.alg,

  async session(c) {
    const { poppy_dlg, kid } = jose.decodeProtectedHeader(c.jwt);
    const { jwk } = (await verifyDelegation(poppy_dlg, c)).payload.cnf;
    const { payload, protectedHeader } = await jose.jwtVerify(c.jwt, await jose.importJWK(jwk, "ES256"), {
      typ: "poppy-session+jwt", issuer: c.clientID, audience: c.audience, maxTokenAge: 300, requiredClaims: ["sid", "sub", "jti"],
    });
    demand(kid === (await jose.calculateJwkThumbprint(jwk)), "kid");
    demandBinding(payload, c);
    return protectedHeader.alg;
  },

  async proof(c) {
    const { payload, protectedHeader } = await jose.jwtVerify(c.jwt, jose.EmbeddedJWK, { typ: "dpop+jwt", maxTokenAge: 300, requiredClaims: ["jti"] });
    demandBinding(payload, c);
    return protectedHeader.alg;
  },

  // operator returns the key's curve.
  async operator({ method, url, headers, jwks: { keys: [key] } }) {
    // web-bot-auth builds the signature base for any key, but has no P-256 verifier.
    const verifyP256 = (base, signature) =>
      demand(verifyBytes("sha256", Buffer.from(base), { key, format: "jwk", dsaEncoding: "ieee-p1363" }, signature), "signature");
    const verifier = key.crv === "P-256" ? verifyP256 : await verifierFromJWK(key);
    const keyID = await jwkToKeyID(key, helpers.WEBCRYPTO_SHA256, helpers.BASE64URL_DECODE);
    await verify(new Request(url, { method, headers }), (base, signature, parameters) => {
      demand(parameters.keyid === keyID, "keyid");
      return verifier(base, signature, parameters);
    });
    return key.crv;
  },

  list: ({ field }) => structured(field, parseList, serializeList),
  dictionary: ({ field }) => structured(field, parseDictionary, serializeDictionary),
  item: ({ field }) => structured(field, parseItem, serializeItem),
};

// structured returns a field's parse as JSON, provided that the field is in canonical form.
function structured(field, parse, serialize) {
  const parsed = parse(field);
  demand(serialize(parsed) === field, "form");
  return JSON.stringify(parsed, (_, value) => {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Token) return { token: value.toString() };
    if (value instanceof Date) return { date: value / 1000 };
    return value instanceof ArrayBuffer ? { bytes: value.byteLength } : value;
  });
}

const results = [];
for (const check of await json(process.stdin)) {
  try {
    results.push({ value: await checks[check.kind](check) });
  } catch (error) {
    results.push({ error: error.message });
  }
}
console.log(JSON.stringify(results));
