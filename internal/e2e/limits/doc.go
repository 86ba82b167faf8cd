// Package limits holds only tests. They try each stated limit at its value, one past it and far past
// it, under caps on memory and CPU time. The numbers are copied from the docs, never imported, so that
// the code cannot drift from them. Run with -v to see what each case used.
//
// They need Linux's resource limits, and leave out the race detector, which multiplies both costs.
package limits
