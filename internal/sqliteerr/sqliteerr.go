// Package sqliteerr reads the errors of SQLite for the store and the approval queue. It imports no driver.
package sqliteerr

import "strings"

// Busy recognises SQLite's refusal to wait for another connection. The words are SQLite's own, where
// the type of the error would be the driver's.
func Busy(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "database is locked") || strings.Contains(err.Error(), "locking protocol"))
}
