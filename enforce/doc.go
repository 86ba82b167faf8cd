// Package enforce decides whether a token allows a call.
//
// Most programs make one [Enforcer], give it to a fleet from package
// [github.com/capdock/capdock/primitives], and come back here only to read a [Denial]. The fleet
// asks the enforcer before each Docker call. This package itself never talks to Docker.
//
// # Making an enforcer
//
// [New] needs the public keys of the issuers to trust, in [Config.Keys]. That is enough to check a
// token's signatures, expiry, grants and caveats. Keep one enforcer for the life of the process, since
// it remembers the signatures that it has checked.
//
// Two more settings matter in production:
//
//   - [Config.Audit] gets a [Record] of each decision and outcome. If the decision cannot be recorded, the
//     call is not made. Use [SlogAudit], [JSONAudit] or package
//     [github.com/capdock/capdock/enforce/auditfile].
//   - [Config.Store] remembers what must outlast the process: revocations, counts of uses, spent approvals
//     and operations. Package [github.com/capdock/capdock/enforce/sqlstore] keeps them in SQLite or
//     PostgreSQL. With no store, whatever needs one is refused.
//
// # Reading a denial
//
// Anything unknown, missing or failing denies. Every denial matches [ErrDenied] under [errors.Is], and is
// a [*Denial], whose [Code] says what kind of check failed. Its message names the link, and the grant or
// caveat, that refused. [Denial.Retryable] says whether the same call may pass later. See the example of
// [Denial].
//
// # Approvals
//
// A token can demand that a person agree to some calls. Such a call is denied at first, and
// [Denial.Approval] describes it. Show that to an approver, who signs it with [Approve], and make the
// same call again with the [Approval]. It counts once, for that call alone, and only if its key is in
// [Config.Approvers]. The example of package sqlstore shows each step.
//
// # Revoking
//
// [Enforcer.RevokeToken] and [Enforcer.Revoke] end a token and every copy that was narrowed from it, for
// all enforcers that share the store. Calls that are running under it are cancelled.
//
// # Operations
//
// An operation is a changing call to which the caller has given an ID. The store records it before it
// runs, so the same ID again gets the recorded [Outcome] and does not do the work twice. Where a crash
// leaves doubt, the outcome is [Unknown], never a success. Most programs use operations through their
// client in package primitives.
//
// # Guarding calls of your own
//
// The rest of the package is plumbing, which only a service with actions of its own needs. Such a service
// describes each call in a [Request], and asks in one of three ways:
//
//   - [Enforcer.Authorize] decides, spends the call's uses and approvals, and writes the audit record.
//   - [Enforcer.Check] decides, but spends and records nothing.
//   - [Enforcer.Begin] is Authorize for a call whose container must first be looked up, or whose outcome
//     is to be recorded. It returns a [Permit]: act on [Permit.Container], then call [Permit.Finish].
//
// The enforcer believes the facts that it is given. Take them from the daemon, never from the caller, and
// act on the ID of the container that was checked, since a name can move to another container.
package enforce
