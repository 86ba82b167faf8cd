package primitives

import (
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/shim/wire"
)

// recordFile puts what a change left at a path in the call's audit record. Every call that changes files
// does so for each path, once the change is made. The version is [wire.Absent] for what is gone, and
// empty for what has no content, such as a folder.
func (t *target) recordFile(path string, size int64, version wire.Version) {
	if permit := inner.Of(t.permit); version == wire.Absent {
		permit.Deleted(path)
	} else {
		permit.Wrote(path, size, string(version))
	}
}
