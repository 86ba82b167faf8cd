package enforce

// AllowsReading reports whether the token of a change to files would also allow a file-read of all
// these paths. If not, the change's outcome must not depend on what they held.
func (p *Permit) AllowsReading(paths []string) bool {
	request := *p.request
	request.Reads = paths
	return request.check() == nil && p.passes(&request)
}
