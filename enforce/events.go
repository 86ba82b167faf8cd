package enforce

// The kinds of records that belong to no decision of an enforcer's.
const (
	EventRejected Event = "rejected" // an approver refused a call; Call is the digest of its request
	EventResumed  Event = "resumed"  // the log takes records again, after some could not be written
)
