package calls

var (
	NewStream = newStream
	Part      = (*Progress).part
)
