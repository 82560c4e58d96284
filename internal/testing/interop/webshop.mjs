// A Company around an issuer that is written for the Fetch API. It reads its options
// from the first line of stdin, prints its port, and ends when stdin closes. The test
// puts TLS and the host names in front of it.
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";

const input = createInterface({ input: process.stdin }).on("close", () => process.exit());
export const options = JSON.parse((await once(input, "line"))[0]);

export const shop = "https://shop.example";
export const mcp = `${shop}/mcp`; // takes only its own tokens
export const scopes = ["orders:read", "orders:write"];
// services gives the audience and the scope that each path demands.
export const services = {
  "/v1/orders": { resource: shop, scope: "orders:read" },
  "/v1/refunds": { resource: shop, scope: "orders:write" },
  "/mcp": { resource: mcp, scope: "orders:read" },
};

const read = { get: { responses: { 200: { description: "OK" } } } };
const documents = {
  "/.well-known/poppy.json": {
    protocol_version: "1.0",
    organization: { name: "Kettle Shop", domain: "shop.example" },
    apis: [
      { type: "openapi", url: `${shop}/openapi.json`, description: "Orders" },
      { type: "mcp", url: mcp, description: "Orders" },
    ],
  },
  "/openapi.json": {
    openapi: "3.1.0",
    info: { title: "Shop", version: "1" },
    servers: [{ url: `${shop}/v1` }],
    paths: { "/orders": read, "/refunds": read },
  },
};

// answer tells a caller what their token was found to be, by the API or by an MCP tool.
export async function answer(request, caller) {
  if (request.url !== mcp) return Response.json(caller);
  if (request.method !== "POST") return new Response(null, { status: 405 });
  const server = new McpServer({ name: "shop", version: "1" });
  server.registerTool("whoami", { annotations: { readOnlyHint: true } }, () => ({ content: [{ type: "text", text: JSON.stringify(caller) }] }));
  const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
  await server.connect(transport);
  return transport.handleRequest(request);
}

// serve answers with the Company's documents, and leaves all else to handle.
export function serve(handle, expireTokens) {
  async function route(request) {
    const { origin, pathname } = new URL(request.url);
    if (origin === shop && documents[pathname]) return Response.json(documents[pathname]);
    if (origin === shop && pathname === "/test/expire-tokens") return Response.json((await expireTokens()) ?? null);
    const response = await handle(request);
    if (!pathname.startsWith("/.well-known/oauth-authorization-server") || !response.ok) return response;
    // Neither issuer can be told to list the Company, which §3.2 asks for.
    return Response.json({ ...(await response.json()), protected_resources: [shop, mcp] });
  }

  // Nothing leaves the process. The agent's documents are as its handler served them.
  globalThis.fetch = async (resource, init) => {
    const request = new Request(resource, init);
    const served = options.documents[request.url];
    return served ? new Response(served.body, served) : route(request);
  };

  const server = createServer(async (req, res) => {
    const body = await buffer(req);
    const response = await route(new Request(`https://${req.headers.host}${req.url}`, { method: req.method, headers: req.headers, body: body.length ? body : null }));
    res.writeHead(response.status, [...response.headers].flat()).end(await response.bytes());
  });
  server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
}
