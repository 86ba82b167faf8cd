// Package history holds patches against git itself: what git writes must give the tree that git has.
package history
