package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
)

// errNotAsDeclared means that the daemon made a container which may lack something of its profile.
var errNotAsDeclared = errors.New("the daemon cannot make the container as the profile declares it")

// harmlessWarnings leave every setting of a profile in force. Any other may mean that one was dropped.
var harmlessWarnings = []string{
	"memory limited without swap",
	"ipv4 forwarding is disabled",
	"does not match the detected host platform", // it runs under emulation, or fails to start
}

func checkWarnings(warnings []string) error {
	for _, warning := range warnings {
		harmless := func(words string) bool { return strings.Contains(strings.ToLower(warning), words) }
		if strings.TrimSpace(warning) != "" && !slices.ContainsFunc(harmlessWarnings, harmless) {
			return fmt.Errorf("%w: it warned %.500q", errNotAsDeclared, warning)
		}
	}
	return nil
}

// checkLimits looks at what the daemon kept, since its warnings are lost along with a reply.
func checkLimits(c *Container, spec *bound.Container) error {
	asked, kept := hostConfig(spec, nil), c.host
	var key string
	switch {
	case spec.Memory > 0 && kept.Memory <= 0:
		key = "memory"
	case spec.Pids > 0 && c.PidsLimit() == 0:
		key = "pids"
	case len(kept.BlkioDeviceReadBps) < len(asked.BlkioDeviceReadBps), len(kept.BlkioDeviceWriteBps) < len(asked.BlkioDeviceWriteBps),
		len(kept.BlkioDeviceReadIOps) < len(asked.BlkioDeviceReadIOps), len(kept.BlkioDeviceWriteIOps) < len(asked.BlkioDeviceWriteIOps):
		key = "disk_io"
	default:
		return nil
	}
	return fmt.Errorf("%w: it discarded the %s limit; turn on that cgroup controller on the node", errNotAsDeclared, key)
}
