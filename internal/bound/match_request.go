package bound

import (
	"net/netip"
	"time"
)

// A Request is a primitives.ContainerRequest. Its parts have no names of their own, so that one converts to the other.
type Request struct {
	Image                        string
	Entrypoint, Cmd, Env         []string
	User, Dir, Hostname, Runtime string
	Labels                       map[string]string

	Memory, MemorySwap, NanoCPUs, Pids, ShmSize int64
	Ulimits                                     []RequestedUlimit
	DiskIO                                      []RequestedRate

	Mounts     []RequestedMount
	Networks   map[string][]string
	Ports      []RequestedPort
	ExtraHosts []string

	AutoRemove, Init               bool
	Restart, StopSignal, LogDriver string
	Retries                        int
	StopGrace                      time.Duration

	HealthArgv                                       []string
	HealthInterval, HealthTimeout, HealthStartPeriod time.Duration
	HealthRetries                                    int

	Privileged, ReadOnlyRoot              bool
	PIDMode, IPCMode                      string
	CapAdd, CapDrop, SecurityOpt, Devices []string
}

// The parts of a [Request].
type (
	// A RequestedMount is a primitives.MountRequest.
	RequestedMount = struct {
		Kind, Source, Target string
		Options              []string
	}

	// A RequestedPort is a primitives.PortRequest.
	RequestedPort = struct {
		Address         netip.Addr
		Host, Container uint16
		Protocol        string
	}

	// A RequestedUlimit is a primitives.UlimitRequest.
	RequestedUlimit = struct {
		Name       string
		Soft, Hard int64
	}

	// A RequestedRate is a primitives.RateRequest.
	RequestedRate = struct {
		Device                                 string
		ReadBPS, WriteBPS, ReadIOPS, WriteIOPS int64
	}
)
