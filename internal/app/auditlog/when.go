package auditlog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// maxDays reaches back before any log, and keeps the date from overflowing.
const maxDays = 65535

// ParseTime reads a moment as a person gives it: today, yesterday, a time ago such as 90m or 7d, a date, or a
// date with a time. A day stands for its start. Without a zone of its own, it is in now's.
func ParseTime(text string, now time.Time) (time.Time, error) {
	year, month, day := now.Date()
	switch text {
	case "today":
		return time.Date(year, month, day, 0, 0, 0, 0, now.Location()), nil
	case "yesterday":
		return time.Date(year, month, day-1, 0, 0, 0, 0, now.Location()), nil
	}
	if count, ok := strings.CutSuffix(text, "d"); ok {
		switch days, err := strconv.ParseUint(count, 10, 64); {
		case days > maxDays:
			return time.Time{}, fmt.Errorf("give at most %d days", maxDays)
		case err == nil:
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("give today, yesterday, a time ago such as 90m or 7d, or a date such as 2026-01-02, 2026-01-02T15:04 or 2026-01-02T15:04:05Z")
}
