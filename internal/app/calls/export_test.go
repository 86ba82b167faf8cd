package calls

// Codes returns the code of each of the library's errors.
func Codes() (codes []string) {
	for _, known := range causes {
		codes = append(codes, known.code)
	}
	return codes
}

var (
	NewStream = newStream
	Part      = (*Progress).part
)
