// An operator's issuer on oidc-provider. It prints its URL, and ends when its input does.
// A browser is logged in to the account that its cookie "account" names, and consents to all.
//
//   node issuer.mjs NODE_MODULES SERVICE_ORIGIN LOGIN_SECRET
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [modules, service, secret] = process.argv.slice(2);
const require = createRequire(join(modules, "..", "issuer.mjs"));
const { default: Provider } = await import(pathToFileURL(require.resolve("oidc-provider")));
process.stdin.on("end", () => process.exit()).resume();
console.info = console.error;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const provider = new Provider(`http://127.0.0.1:${server.address().port}`, {
  clients: [
    { client_id: "pages", client_secret: secret, redirect_uris: [`${service}/login/callback`] },
    { client_id: "assistant", token_endpoint_auth_method: "none", redirect_uris: ["https://assistant.example/callback"] },
  ],
  features: {
    devInteractions: { enabled: false },
    resourceIndicators: {
      getResourceServerInfo: (_ctx, audience) => ({ audience, scope: "poppy:user poppy:operator", accessTokenFormat: "jwt" }),
    },
  },
});

const routes = provider.callback();
server.on("request", async (req, res) => {
  if (!req.url.startsWith("/interaction/")) return routes(req, res);
  const { params } = await provider.interactionDetails(req, res);
  const accountId = /\baccount=(\w+)/.exec(req.headers.cookie)[1];
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope("openid");
  if (params.resource) grant.addResourceScope(params.resource, params.scope);
  await provider.interactionFinished(req, res, { login: { accountId }, consent: { grantId: await grant.save() } });
});
console.log(provider.issuer);
