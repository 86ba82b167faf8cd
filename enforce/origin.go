package enforce

import "context"

// A Via names the way by which a call came in. A program may add its own, such as "queue".
type Via string

// The ways in that capdock has.
const (
	ViaGo       Via = "go" // of any call that has no [Origin]
	ViaCommand  Via = "command"
	ViaMCPStdio Via = "mcp-stdio"
	ViaMCPHTTP  Via = "mcp-http"
	ViaGateway  Via = "gateway"
)

// An Origin says where a call came from. It goes in the call's audit records, and decides nothing.
type Origin struct {
	Via Via

	// Peer is the other end as the server sees it, such as an address. Never take it from the request,
	// in which a caller can write anything.
	Peer string
}

type originKey struct{}

// WithOrigin returns a context whose calls are recorded as coming from origin.
func WithOrigin(ctx context.Context, origin Origin) context.Context {
	return context.WithValue(ctx, originKey{}, origin)
}

// OriginOf returns the origin that calls under ctx are recorded with.
func OriginOf(ctx context.Context) Origin {
	origin, _ := ctx.Value(originKey{}).(Origin)
	if origin.Via == "" {
		origin.Via = ViaGo
	}
	return origin
}
