package enforce

// Repeatable reports whether making the call twice does no more than making it once.
func (p *Permit) Repeatable() bool { return p.request.repeatable() }
