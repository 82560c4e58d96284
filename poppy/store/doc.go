// Package store defines where an agent keeps its state: User IDs, grants,
// pending sign-ins and approvals, and the ledger.
//
// A [Store] holds opaque values under opaque keys, and has three operations.
// Sealing, leases and the meaning of each record are built on top of them, so
// a Store needs to know nothing of the protocol.
//
//   - [Memory] suits tests and programs that need remember nothing.
//   - Package sqlite keeps state in a file that the processes of one machine share.
//   - Package postgres keeps state for instances on many machines.
//   - Package storetest checks a Store of your own against the contract.
package store
