// Package model holds a test in which several tenants make random calls through faults and crashes,
// while a simple model of the rules watches what the engine is made to do.
package model
