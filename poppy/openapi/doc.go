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
// A null leaves out a parameter, or an optional member that cannot be null. In a JSON
// merge patch it is sent. Text is taken for the number, Boolean, array or object that
// it spells, if the schema asks for that. Numbers keep every digit, and a required
// Idempotency-Key is made if none is given.
//
// Of an operation's media types, the first of these is used: multipart with files,
// JSON, a form, text (with XML and YAML), and any other, for which the body is a file's
// name.
//
// # Descriptions
//
// What a schema cannot carry over is loosened, and left for the Company to check: oneOf
// becomes anyOf, a readOnly property is never required, a pattern that Go cannot
// compile is dropped, and format is not checked.
//
// An operation is skipped if it has no HTTPS server, or its arguments lead to a broken
// or external $ref, which is never followed. A server variable takes only its default
// and the values of its enum. A description is refused whole if it is Swagger 2, has a
// duplicate key, or has over 200 levels or 100,000 operations. Connect reads up to 32.
//
// # Sending
//
// Requests go through the Session's HTTP client, which signs them, refreshes
// tokens, retries, and asks for sign-in or approval. To show or store a request
// before it is sent, use [Client.NewRequest] and then [Client.Do].
// [ReadResponse] reads the answer to a request that was approved later.
package openapi
