// A Company whose issuer is Better Auth, and whose services check tokens with its verifier.
// Alice is logged in at every browser, and agrees to all that is asked.
import { randomUUID } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import { cimd } from "@better-auth/cimd";
import { oauthDeviceAuthorization, oauthProvider, oauthProviderAuthServerMetadata } from "@better-auth/oauth-provider";
import { oauthProviderResourceClient } from "@better-auth/oauth-provider/resource-client";
import { betterAuth } from "better-auth";
import { getMigrations } from "better-auth/db/migration";
import { jwt } from "better-auth/plugins";
import { answer, mcp, options, scopes, serve, services, shop } from "./webshop.mjs";

const { issuer } = options;
const { origin, pathname: issuerPath } = new URL(issuer);
const config = {
  baseURL: origin,
  secret: randomUUID() + randomUUID(),
  database: new DatabaseSync(":memory:"),
  emailAndPassword: { enabled: true },
  rateLimit: { enabled: false },
  telemetry: { enabled: false },
  plugins: [
    jwt(),
    oauthProvider({
      loginPage: "/login",
      consentPage: "/consent",
      scopes: ["openid", "offline_access", ...scopes],
      resources: [shop, mcp],
      clientRegistrationDefaultResources: [shop, mcp],
    }),
    oauthDeviceAuthorization({ verificationUri: "/device", interval: "1s" }),
    cimd({ fetchClientMetadataResource: (url, init) => fetch(url, init) }),
  ],
};
await (await getMigrations(config)).runMigrations();
const auth = betterAuth(config);
const verifier = oauthProviderResourceClient(auth).getActions();

const signUp = await auth.api.signUpEmail({ body: { name: "alice", email: "alice@mail.example", password: randomUUID() }, returnHeaders: true });
const alice = { cookie: signUp.headers.getSetCookie().map((cookie) => cookie.split(";")[0]).join("; "), origin };
const asAlice = (path, body) =>
  auth.handler(new Request(issuer + path, body ? { method: "POST", headers: { ...alice, "content-type": "application/json" }, body: JSON.stringify(body) } : { headers: alice }));

// Its tokens are JWTs, which cannot be withdrawn. An expired one is made to fail its check.
const seen = new Set();
let expired = new Set();

async function callService(request, { resource, scope }) {
  const checked = request.clone();
  const presented = request.headers.get("authorization");
  if (presented) seen.add(presented);
  const verifyOptions = { issuer, audience: resource, ...(expired.has(presented) && { currentDate: new Date("2999-01-01") }) };
  try {
    const token = await verifier.verifyAccessTokenRequest(checked, { verifyOptions, requiredScopes: [scope], jwksUrl: `${issuer}/jwks` });
    return answer(request, { account: token.sub === signUp.response.user.id ? "alice" : token.sub, type: token.cnf?.jkt ? "DPoP" : "Bearer", audience: resource });
  } catch (error) {
    if (!error.statusCode) throw error;
    return Response.json(error.body, { status: error.statusCode, headers: error.headers });
  }
}

serve(
  async (request) => {
    const { pathname, search, searchParams } = new URL(request.url);
    if (services[pathname]) return callService(request, services[pathname]);
    switch (pathname) {
      case "/.well-known/oauth-protected-resource":
      case "/.well-known/oauth-protected-resource/mcp":
        return Response.json(await verifier.getProtectedResourceMetadata({ resource: pathname.endsWith("/mcp") ? mcp : shop, authorization_servers: [issuer] }));
      case `/.well-known/oauth-authorization-server${issuerPath}`:
        return oauthProviderAuthServerMetadata(auth)(request);
      case `${issuerPath}/oauth2/authorize`:
        return asAlice(`/oauth2/authorize${search}`);
      case "/test/grants":
        return Response.json(config.database.prepare("SELECT count(*) AS live FROM oauthRefreshToken WHERE revoked IS NULL").get().live);
      case "/consent": {
        const consent = await asAlice("/oauth2/consent", { accept: true, oauth_query: search.slice(1) });
        return consent.ok ? Response.redirect((await consent.json()).url) : consent;
      }
      case "/device":
        await asAlice(`/device${search}`);
        return asAlice("/device/approve", { userCode: searchParams.get("user_code") });
    }
    return auth.handler(request);
  },
  () => void (expired = new Set(seen)),
);
