// Package capability mints and narrows tokens. A token says which Docker calls its bearer may make, on
// which containers, and until when.
//
// This package knows who signed what. Package [github.com/capdock/capdock/enforce] decides what a
// token allows, and package [github.com/capdock/capdock/primitives] makes the calls.
//
// # Minting
//
// An issuer is whoever has an Ed25519 private key that the services trust. It calls [Mint] with a [Spec],
// which needs a TTL and at least one [Grant]. A grant allows each of its verbs, on each of its
// containers, on each of its nodes. A node is one Docker daemon. An empty list never means everything:
// write "*" for that. The package's example mints a token and narrows it.
//
// Mint a token for each job, with the shortest life that will do. The key may be any [crypto.Signer], so
// it can stay in a key management service. [ParsePrivateKey] and [ParsePublicKeys] read key files.
//
// A spec can limit a token further:
//
//   - [Spec.Caveats] are conditions in the Common Expression Language (CEL), such as a container's
//     least age. Each must be true of a call, so a caveat can only refuse.
//   - [Grant.Values] lists the names and text that the caller may pass to a command.
//   - [Spec.Uses] limits the number of calls.
//   - [Spec.Approve] makes some calls wait until a person has signed an approval.
//
// The last two need an enforcer with a store.
//
// # Sending a token
//
// [Token.Encode] gives a string, and [Parse] turns it back into a [Token]. Treat that string as a
// password: whoever has it can use it. Printing or logging the Token itself gives nothing away.
//
// [Token.Contents] shows what a token says, but checks no signature, so base no decision on it.
//
// # Narrowing
//
// A token is a chain of signed links. The issuer signs the first. Whoever has the token can add a link
// with [Token.Attenuate], with no key and no network. Every link must allow a call, so the copy can do
// less than the original and never more, and the original cannot be recovered from it. A service can
// thus hand each of its workers just the part that the worker needs.
//
// Revoking a token's [Token.ID] at the enforcer also revokes every copy that was narrowed from it.
//
// # Binding a token to a key
//
// A token that names a [Spec.Holder] is useless without that holder's private key, so stealing it gains
// nothing. Before a call, the holder uses [Token.Present] to make a token that is good for one node and
// one minute; see that method's example. [Token.Delegate] narrows such a token for someone else.
//
// # What most programs do not need
//
// [Verifier] and [Chain] check signatures and nothing else: not expiry, scope or revocation. An enforcer
// has a verifier of its own, so guard calls with an enforcer. [Thumbprint], [Verbs], [Hazards] and the
// limits such as [MaxTokenLen] are for tools that show or build tokens.
//
// To mint tokens in another language, see docs/token-format.md in the repository.
package capability
