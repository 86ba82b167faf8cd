package engine

import (
	"slices"
	"strings"
)

// Variable returns the value that the container's processes start with, or "" if they have none. It
// may be a secret. Only a container from an inspect has variables.
func (c *Container) Variable(name string) string {
	if c.env == nil {
		return ""
	}
	return variable(c.env(), name)
}

func variable(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// PidsLimit returns how many processes and threads the container may have, or 0 if it has no limit.
func (c *Container) PidsLimit() int64 {
	if c.host == nil || c.host.PidsLimit == nil {
		return 0
	}
	return max(0, *c.host.PidsLimit)
}
