// A Company whose issuer and services are Cloudflare's workers-oauth-provider, as published,
// with stand-ins for the Workers runtime. Alice agrees to all that is asked.
import { registerHooks } from "node:module";
import { answer, mcp, options, scopes, serve, services, shop } from "./webshop.mjs";

registerHooks({
  resolve: (specifier, context, next) =>
    specifier === "cloudflare:workers" ? { url: "data:text/javascript,export class WorkerEntrypoint {}", shortCircuit: true } : next(specifier, context),
});
// It fetches a client's metadata only under this flag.
globalThis.Cloudflare = { compatibilityFlags: { global_fetch_strictly_public: true } };
const { OAuthAuthorizationServer, OAuthResourceServer, insufficientScope } = await import("@cloudflare/workers-oauth-provider");

const entries = new Map();
const namesFrom = (prefix) => [...entries.keys()].filter((name) => name.startsWith(prefix));
const env = {
  OAUTH_KV: {
    async get(name, as) {
      const value = entries.get(name)?.value ?? null;
      return (as?.type ?? as) === "json" ? JSON.parse(value) : value;
    },
    put: async (name, value, { metadata } = {}) => void entries.set(name, { value, metadata }),
    delete: async (name) => void entries.delete(name),
    list: async ({ prefix = "" } = {}) => ({ keys: namesFrom(prefix).map((name) => ({ name, metadata: entries.get(name).metadata })), list_complete: true }),
  },
};

const issuer = new OAuthAuthorizationServer({
  issuer: options.issuer,
  resources: [shop, mcp],
  // Without this it refuses a sign-in that names no resource.
  ...(options.services === "one" && { defaultResource: shop }),
  scopesSupported: ["offline_access", ...scopes],
  clientIdMetadataDocumentEnabled: true,
});

const protect = (resource) =>
  new OAuthResourceServer({
    resourceMetadata: { resource, authorization_servers: [options.issuer] },
    requiredScopes: ["orders:read"],
    validateToken: () => (audience, token) => issuer.validateToken(audience, token, env),
    handler: {
      fetch(request, _env, { auth, props }) {
        const { scope } = services[new URL(request.url).pathname];
        if (!auth.scope.includes(scope)) return insufficientScope(auth, [scope]);
        return answer(request, { account: props.account, type: "Bearer", audience: resource });
      },
    },
  });
const servers = { [shop]: protect(shop), [mcp]: protect(mcp) };

async function authorize(request) {
  const api = issuer.getOAuthApi(env);
  try {
    const asked = await api.parseAuthRequest(request);
    const { redirectTo } = await api.completeAuthorization({ request: asked, userId: "alice", scope: asked.scope, metadata: {}, props: { account: "alice" } });
    return Response.redirect(redirectTo);
  } catch (error) {
    return error.redirectTo ? Response.redirect(error.redirectTo) : new Response(String(error), { status: 400 });
  }
}

serve(
  (request) => {
    const { origin, pathname } = new URL(request.url);
    const context = { waitUntil() {} };
    if (origin !== shop) return pathname === "/authorize" ? authorize(request) : issuer.fetch(request, env, context);
    if (pathname === "/test/grants") return Response.json(namesFrom("grant:").length);
    if (!services[pathname] && !pathname.startsWith("/.well-known/oauth-protected-resource")) return new Response(null, { status: 404 });
    return servers[pathname.endsWith("/mcp") ? mcp : shop].fetch(request, env, context);
  },
  () => namesFrom("token:").forEach((name) => entries.delete(name)),
);
