//go:build !linux

package auditfile

// checkSpace leaves it to a write to find that the disk is full.
func checkSpace(string) error { return nil }
