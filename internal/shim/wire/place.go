package wire

// Where the library looks for a shim.
const (
	// ShimDir is where a container that was made from a profile mounts the shim's volume.
	ShimDir = "/.capdock"
	// MountedShim is the shim on that volume.
	MountedShim = ShimDir + "/shim"
	// BuiltInShimHeader in the reply to a ping says that an engine plays MountedShim in every
	// container, and needs no binary. The in-memory engine does.
	BuiltInShimHeader = "Capdock-Shim"
	// SimulatedHeader in the reply to a ping says that an engine runs no real program, so its images
	// have no accounts and its containers no limits. The in-memory engine sends it.
	SimulatedHeader = "Capdock-Simulated"
)
