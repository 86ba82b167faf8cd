package bound

// Needs are what a profile asks of a node, as far as the catalog tells. A setting that a parameter
// fills is listed only if the parameter is a choice, and an image only if the profile does not pull it.
type Needs struct {
	Images, Runtimes []string
	NanoCPUs         []int64
	DiskIO           bool
}
