package calls

import "github.com/capdock/capdock/primitives"

// FirstPart returns up to limit bytes of data, and ends on a whole character if there is more.
func FirstPart(data []byte, limit int) Stream {
	if len(data) > limit {
		data = wholeRunes(data[:limit])
	}
	return newStream(data, primitives.Gap{}, 0)
}
