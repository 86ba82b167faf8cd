package calls

import (
	"fmt"
	"time"

	"github.com/docker/go-units"

	"github.com/capdock/capdock/primitives"
)

// pullPause keeps a long pull's reports few enough for a log.
const pullPause = 2 * time.Second

// pulling returns the options of a call that may pull an image.
func (in *invocation) pulling() []primitives.Option {
	if in.Pull == nil {
		return in.options
	}
	var said time.Time
	return append(in.options, primitives.OnPull(func(p primitives.PullProgress) {
		switch {
		case p.Done:
			in.Pull("pulled " + p.Image)
		case said.IsZero():
			in.Pull("pulling " + p.Image)
		case time.Since(said) < pullPause:
			return
		default:
			in.Pull(fmt.Sprintf("pulling %s: %s of %s", p.Image, units.BytesSize(float64(p.Bytes)), units.BytesSize(float64(p.Total))))
		}
		said = time.Now()
	}))
}
