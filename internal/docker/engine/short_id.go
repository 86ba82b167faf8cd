package engine

import (
	"context"
	"errors"
	"strings"
)

// FullID returns the ID of the one container whose ID begins with prefix, or [ErrNoContainer].
func (e *Engine) FullID(ctx context.Context, prefix string) (string, error) {
	c, err := e.inspect(ctx, prefix)
	switch {
	case errors.Is(err, ErrRefused), err == nil && !strings.HasPrefix(c.ID, prefix):
		return "", ErrNoContainer // several have it, or it has become a name
	case err != nil:
		return "", err
	}
	return c.ID, nil
}
