// An MCP host on the official TypeScript client, steered by lines of JSON.
//
//   node host.mjs NODE_MODULES CAPABILITIES COMMAND ARGUMENT…
//   node host.mjs NODE_MODULES CAPABILITIES URL TOKEN
//
// It prints {tools, instructions}. Then it reads a call, prints each {question} and
// reads its answer, and prints the {result}. It ends when its input does.
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";

const [modules, declared, command, ...args] = process.argv.slice(2);
const require = createRequire(join(modules, "..", "host.mjs"));
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const read = async () => JSON.parse((await lines.next()).value ?? "null");
const print = (value) => console.log(JSON.stringify(value));

const capabilities = JSON.parse(declared);
const client = new Client({ name: "host", version: "1" }, { capabilities });
// Anything but MCP on the server's output ends up here.
client.onerror = (error) => {
  console.error(error);
  process.exitCode = 1;
};
if (capabilities.elicitation) {
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    print({ question: params });
    return read();
  });
}

await client.connect(
  command.startsWith("http://")
    ? new StreamableHTTPClientTransport(new URL(command), { requestInit: { headers: { Authorization: `Bearer ${args[0]}` } } })
    : new StdioClientTransport({ command, args }),
);
print({ tools: (await client.listTools()).tools, instructions: client.getInstructions() });
for (let call; (call = await read()); ) {
  print({ result: await client.callTool(call) });
}
await client.close();
