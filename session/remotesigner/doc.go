// Package remotesigner keeps an agent's keys on its operator's server when the
// agent runs on a User's device (§10.7). A key shipped in an application is a
// key given to everyone.
//
// The device holds a stand-in, which goes into the agent's Keys like any other
// key. Each time a client assertion or a delegation is needed, it asks the
// operator's [http.Handler] for the signature. Delegated keys and tokens stay on
// the device, and ordinary requests do not involve the operator.
//
// There are two ways to sign, and an agent uses one of them throughout:
//
//   - Blindly, with [NewBlindKey] and [NewBlindHandler], as the specification
//     recommends. The operator learns when a User asks, and not for which
//     Company. It cannot limit what is signed, only how often.
//   - In the clear, with [NewKey] and [NewHandler]. The operator reads each JWT
//     and signs only its own assertions and delegations, so it sees where each
//     User signs in.
//
// Either way each User can authenticate as the agent. So keep refresh and access
// tokens on the device, bind them with DPoP, and limit signatures for each User.
//
// # Wire format
//
// The device POSTs application/json with "kid", the key's thumbprint, and either
// "signing_input" (a JWT without its signature) or "blinded_message". The answer
// is 200 with "signature", or another status with "error" and
// "error_description". Binary values are in base64url without padding.
package remotesigner
