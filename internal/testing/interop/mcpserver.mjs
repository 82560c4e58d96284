// An MCP server on the TypeScript SDK, with one operation. It prints its port,
// and ends when its input does. Sessions and tokens are its proxy's to verify.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const enableJsonResponse = process.argv.includes("json");
const operations = new Map();
const sessions = new Map();
let bookings = 0;

const result = (structuredContent, isError = false) => ({
  isError,
  structuredContent,
  content: [{ type: "text", text: JSON.stringify(structuredContent) }],
});

function book({ seats }, { _meta }) {
  const approval = _meta?.["personalagentprotocol.org/approval"];
  const known = operations.get(approval?.operation_id);
  if (known?.seats === seats && approval.revision === "r1" && approval.approver === "user") {
    return (known.done ??= result({ seats, bookings: ++bookings }));
  }
  const operation_id = randomUUID();
  operations.set(operation_id, { seats });
  const expires_at = new Date(Date.now() + 600_000).toISOString();
  return result({ operation: { operation_id, revision: "r1", terms: { seats }, expires_at } }, true);
}

async function newSession() {
  const server = new McpServer({ name: "box office", version: "1" });
  server.registerTool("book", { inputSchema: { seats: z.number().int() } }, book);
  server.registerTool("count", { annotations: { readOnlyHint: true } }, () => result({ bookings }));
  server.registerTool("forget", {}, () => (sessions.clear(), result({})));
  server.registerTool("ask", {}, async ({ requestId }) => {
    const requestedSchema = { type: "object", properties: { row: { type: "string" } } };
    const options = enableJsonResponse ? {} : { relatedRequestId: requestId };
    return result((await server.server.elicitInput({ message: "Which row?", requestedSchema }, options)).content);
  });
  const transport = new StreamableHTTPServerTransport({
    enableJsonResponse,
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

const listener = createServer(async (req, res) => {
  const id = req.headers["mcp-session-id"];
  const transport = id ? sessions.get(id) : await newSession();
  await (transport ? transport.handleRequest(req, res) : res.writeHead(404).end());
});
listener.listen(0, "127.0.0.1", () => console.log(listener.address().port));
process.stdin.on("end", () => process.exit()).resume();
