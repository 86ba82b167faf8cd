package queue

const (
	MaxPerOwner    = maxPerOwner
	MaxEntries     = maxEntries
	MaxRequestSize = maxRequestSize
)
