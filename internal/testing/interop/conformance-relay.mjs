// The client command of the MCP conformance suite. It hands the scenario to the test,
// which runs the client, and ends when that has.
const [test, serverURL] = process.argv.slice(2);
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
await fetch(test, { method: "POST", body: JSON.stringify({ ...context, serverURL }) });
