// Package heaptest measures memory for tests, which must not run in parallel with others.
package heaptest

import "runtime"

// Held returns the bytes of heap that the result of build keeps alive.
func Held[T any](build func() T) int {
	before := Live()
	value := build()
	after := Live()
	runtime.KeepAlive(value)
	runtime.KeepAlive(build) // so that its inputs are not counted as freed
	return after - before
}

// Live returns the bytes of heap that are reachable.
func Live() int {
	runtime.GC()
	runtime.GC() // pools are emptied by the second
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Allocated returns the bytes that one call of f allocates, on average.
func Allocated(f func()) int {
	const runs = 20
	f()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range runs {
		f()
	}
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc-before.TotalAlloc) / runs
}
