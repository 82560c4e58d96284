// Package postgres keeps an agent's state in PostgreSQL, for instances on many
// machines.
//
// It creates two tables, poppy_records and poppy_format, in the first schema of
// the connection's search_path. Once they exist it needs no more than SELECT on
// both, and INSERT, UPDATE and DELETE on the first. The server's clock judges
// expiry, so that every instance agrees.
//
// It works behind PgBouncer in transaction mode, as it leaves nothing on a
// connection between transactions. A call that finds its connection dead or
// read-only resets the pool and is tried once more.
//
// With [New] behind PgBouncer, set the schema on the role, as in "ALTER ROLE agent SET
// search_path = errand". In a URL's password, percent-encode /, ?, # and %.
//
// Connect to the primary, never a replica. A commit is as durable as the server
// is set to make it: one that is lost in a failover can take with it the only
// copy of a refresh token, and that User must sign in again.
package postgres
