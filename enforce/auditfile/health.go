package auditfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/capdock/capdock/enforce"
)

// Check returns nil if records can be appended, and is meant for a health check. After a write has
// failed, only another can show that, so it then appends an [enforce.EventResumed].
func (f *File) Check(ctx context.Context) error {
	if err := checkSpace(f.path); err != nil {
		return anonymous(err)
	}
	if f.failing.Load() {
		return f.Append(ctx, enforce.Record{Time: time.Now().UTC(), Event: enforce.EventResumed, Reason: "some records before this one could not be written"})
	}
	_, err := f.store(nil)
	return anonymous(err)
}

// anonymous leaves the path out of an error, which goes to a token's bearer and into operations' records.
func anonymous(err error) error {
	if err == nil {
		return nil
	}
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s: %w", named.Op, named.Err)
	}
	return fmt.Errorf("audit file: %w", err)
}
