// Package sandbox tests what capdock init --sandbox writes, with the built command, real toolchains and two
// MCP clients. It is a module of its own, so that the second client stays out of capdock's go.mod.
package sandbox
