// Package clients holds tests in which unmodified Docker clients use the gateway, in front of a real engine.
// Where a call is allowed, they also make it on the engine's own socket, and compare.
package clients
