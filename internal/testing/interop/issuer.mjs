// A Company whose issuer is oidc-provider, with its own login and consent pages.
// It reads its options from the first line of stdin, prints its port, and ends
// when stdin closes. The test puts TLS and the host names in front of it.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import * as jose from "jose";
import Provider, { errors } from "oidc-provider";

const input = createInterface({ input: process.stdin }).on("close", () => process.exit());
const options = JSON.parse((await once(input, "line"))[0]);

const shop = "https://shop.example";
const api = "https://api.shop.example";
const loyalty = "https://loyalty.shop.example/v1"; // takes only its own tokens
const scopes = ["orders:read", "orders:write"];
const routes = {
  [`${api}/orders`]: { scope: "orders:read", audience: options.services ? shop : undefined },
  [`${api}/refunds`]: { scope: "orders:write", audience: options.services ? shop : undefined },
  [`${loyalty}/points`]: { scope: "orders:read", audience: loyalty },
};

// Whatever is not set here is oidc-provider's default.
const provider = new Provider(options.issuer, {
  scopes: ["openid", "offline_access", ...scopes],
  discovery: { protected_resources: [shop] },
  clients: options.registered ?? [],
  // The agent's documents, as its handler served them. Nothing is fetched.
  fetch: async (url) => {
    const served = options.documents[url];
    return served ? new Response(served.body, served) : new Response(null, { status: 404 });
  },
  ...(options.algorithms && { enabledJWA: { clientAuthSigningAlgValues: options.algorithms } }),
  ...(options.rotate && { rotateRefreshToken: true }),
  features: {
    clientIdMetadataDocument: { enabled: !options.registered, ack: "draft-03" },
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    pushedAuthorizationRequests: { requirePushedAuthorizationRequests: true },
    ...(options.nonces && { dPoP: { nonceSecret: Buffer.alloc(32, 7), requireNonce: () => true } }),
    ...(options.services && {
      resourceIndicators: {
        // With "all", a sign-in that names no service covers both (§4.5).
        defaultResource: (_ctx, _client, oneOf) => (options.services === "all" && !oneOf ? [shop, loyalty] : shop),
        getResourceServerInfo: (_ctx, resource) => {
          if (resource !== shop && resource !== loyalty) throw new errors.InvalidTarget();
          return { scope: scopes.join(" "), audience: resource };
        },
      },
    }),
  },
});
provider.proxy = true;
provider.on("server_error", (_ctx, error) => console.error(error));
const accessTokens = [];
provider.on("access_token.saved", (token) => accessTokens.push(token));

const describe = (url, ...paths) => ({
  openapi: "3.1.0",
  info: { title: "Shop", version: "1" },
  servers: [{ url }],
  paths: Object.fromEntries(paths.map((path) => [path, { get: { responses: { 200: { description: "OK" } } } }])),
});
const documents = {
  [`${shop}/.well-known/poppy.json`]: {
    protocol_version: "1.0",
    organization: { name: "Kettle Shop", domain: "shop.example" },
    apis: ["orders", "loyalty"].map((name) => ({ type: "openapi", url: `${shop}/${name}.json`, description: name })),
  },
  [`${shop}/.well-known/oauth-protected-resource`]: { resource: shop, authorization_servers: [options.issuer] },
  [`${shop}/orders.json`]: describe(api, "/orders", "/refunds"),
  [`${shop}/loyalty.json`]: describe(loyalty, "/points"),
  "https://loyalty.shop.example/.well-known/oauth-protected-resource/v1": { resource: loyalty, authorization_servers: [options.issuer] },
};

// callAPI returns a status and a body, or the parameters of a challenge.
async function callAPI(url, { headers }) {
  const { scope, audience } = routes[url];
  const [scheme, value] = headers.authorization?.split(" ") ?? [];
  if (!value) return [401, `scope="${scope}"`];
  const token = await provider.AccessToken.find(value);
  if (!token || token.aud !== audience || scheme !== token.tokenType) return [401, `error="invalid_token"`];
  if (token.jkt) {
    const proof = await jose.jwtVerify(headers.dpop, jose.EmbeddedJWK, { typ: "dpop+jwt", maxTokenAge: 60 }).catch(() => {});
    const bound = proof?.payload.htu === url && proof.payload.ath === createHash("sha256").update(value).digest("base64url");
    if (!bound || (await jose.calculateJwkThumbprint(proof.protectedHeader.jwk)) !== token.jkt) return [401, `error="invalid_dpop_proof"`];
  }
  if (!token.scopes.has(scope)) return [403, `error="insufficient_scope", scope="${scope}"`];
  return [200, { account: token.accountId, type: token.tokenType, audience: token.aud }];
}

const issuer = provider.callback();
const server = createServer(async (req, res) => {
  const url = `https://${req.headers.host}${req.url}`;
  const json = (body) => res.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
  if (req.headers.host === "id.shop.example") return issuer(req, res);
  if (documents[url]) return json(documents[url]);
  if (url === `${shop}/test/expire-tokens`) return json(await Promise.all(accessTokens.splice(0).map((token) => token.destroy())));
  if (url.startsWith(`${shop}/test/refresh-token/`)) return json(Boolean((await provider.RefreshToken.find(url.split("/").pop()))?.isValid));
  if (!routes[url]) return res.writeHead(404).end();
  const [status, answer] = await callAPI(url, req);
  if (status === 200) return json(answer);
  res.writeHead(status, { "www-authenticate": `DPoP ${answer}` }).end();
});
server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
