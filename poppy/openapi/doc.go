// Package openapi calls the operations of a Company's OpenAPI descriptions
// (§7) by name, with no generated code.
//
//	api, err := openapi.Connect(ctx, session, nil)
//	order, err := openapi.Call[Order](ctx, api, "getOrder", map[string]any{"id": "A-1001"}, nil)
//
// [Connect] reads OpenAPI 3.0 and 3.1, in JSON or YAML, once for each Company.
// [Client.Operations] lists what can be called, each with a JSON Schema for its
// arguments that can be handed to a model. A fault in a description costs only
// the operations that it touches, and [Client.Skipped] lists those with the reason.
//
// # Arguments
//
// Arguments are one JSON object: each parameter under its name, and the request
// body under "body". Where two would share a name, the later in the order body,
// path, query, header, cookie has its location put in front, as in "query_id".
// Headers that belong to the protocol or to HTTP are never arguments.
//
// Arguments are treated as untrusted. They are checked before anything is sent,
// a value stays one value wherever it goes, and they can name only the files
// that the application supplies in [CallOptions].
//
// # Sending
//
// Requests go through the Session's HTTP client, which signs them, refreshes
// tokens, retries, and asks for sign-in or approval. To show or store a request
// before it is sent, use [Client.NewRequest] and then [Client.Do].
// [ReadResponse] reads the answer to a request that was approved later.
package openapi
