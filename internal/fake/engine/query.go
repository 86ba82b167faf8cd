package fakeengine

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// flag reads a boolean parameter as Docker does: whatever is not a word for no is yes.
func (r Request) flag(name string) bool {
	return !slices.Contains([]string{"", "0", "no", "false", "none"}, strings.ToLower(r.Query.Get(name)))
}

// A period is the since and until of a request. Both ends count, and a zero end is open.
type period struct{ since, until time.Time }

func (p period) holds(t time.Time) bool {
	return !t.Before(p.since) && (p.until.IsZero() || !t.After(p.until))
}

func (r Request) period() (p period, err error) {
	if p.since, err = parseTime(r.Query.Get("since")); err == nil {
		p.until, err = parseTime(r.Query.Get("until"))
	}
	return p, err
}

// parseTime reads seconds since 1970, with an optional fraction.
func parseTime(text string) (time.Time, error) {
	if text == "" || text == "0" {
		return time.Time{}, nil
	}
	whole, fraction, _ := strings.Cut(text, ".")
	seconds, err := strconv.ParseInt(whole, 10, 64)
	if err != nil {
		return time.Time{}, err
	}
	nanos, err := strconv.ParseInt((fraction + "000000000")[:9], 10, 64)
	return time.Unix(seconds, nanos), err
}

// filters maps each kind of filter to its set of values.
type filters map[string]map[string]bool

// filters refuses a kind that is not known, where ignoring it would give a wrong answer.
func (r Request) filters(known ...string) (filters, error) {
	var f filters
	if text := r.Query.Get("filters"); text != "" {
		if err := json.Unmarshal([]byte(text), &f); err != nil {
			return nil, fmt.Errorf("invalid filter: %w", err)
		}
	}
	for kind := range f {
		if !slices.Contains(known, kind) {
			return nil, fmt.Errorf("invalid filter %q: the in-memory engine knows %v", kind, known)
		}
	}
	return f, nil
}

// admit reports whether there is no filter of this kind, or one of its values matches.
func (f filters) admit(kind string, matches func(value string) bool) bool {
	for value := range f[kind] {
		if matches(value) {
			return true
		}
	}
	return len(f[kind]) == 0
}

// admitLabels reports whether every label filter holds.
func (f filters) admitLabels(labels map[string]string) bool {
	for filter := range f["label"] {
		key, want, exact := strings.Cut(filter, "=")
		if got, ok := labels[key]; !ok || exact && got != want {
			return false
		}
	}
	return true
}
