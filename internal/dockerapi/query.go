package dockerapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxQuery holds a filter on some hundreds of IDs.
const maxQuery = 64 << 10

// A BadRequest says why a request cannot be read. It names keys, and never values, which may be secrets.
type BadRequest struct {
	Status int
	Reason string
}

func (e *BadRequest) Error() string { return e.Reason }

// Badf returns a [*BadRequest] with the status 400.
func Badf(format string, args ...any) error {
	return &BadRequest{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// A Query is the parameters in a request's URL. Take each that the route knows, and then call [Query.End].
// One that is missing or empty gives the zero value.
type Query struct {
	left url.Values
	err  error
}

// ReadQuery begins to read a request's parameters.
func ReadQuery(r *http.Request) *Query {
	if len(r.URL.RawQuery) > maxQuery {
		return &Query{err: &BadRequest{http.StatusRequestURITooLong, fmt.Sprintf("the query is longer than %d KiB", maxQuery>>10)}}
	}
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return &Query{err: Badf("the query is not URL-encoded")}
	}
	return &Query{left: values}
}

// End returns the first mistake, or names a parameter that was not taken. Ignoring one could give a wrong answer.
func (q *Query) End() error {
	if q.err == nil && len(q.left) > 0 {
		return Badf("the parameter %.40q is not supported", slices.Min(slices.Collect(maps.Keys(q.left))))
	}
	return q.err
}

func (q *Query) fail(key, rule string) { q.err = cmp.Or(q.err, Badf("the parameter %s %s", key, rule)) }

// Ignore takes parameters that change nothing.
func (q *Query) Ignore(keys ...string) {
	for _, key := range keys {
		q.String(key)
	}
}

// String takes a parameter as it is.
func (q *Query) String(key string) string {
	values := q.left[key]
	delete(q.left, key)
	switch len(values) {
	case 0:
		return ""
	case 1:
		return values[0]
	}
	q.fail(key, "is given twice")
	return ""
}

// Bool takes a flag. Docker counts any unknown word as true, which is no way to treat force.
func (q *Query) Bool(key string) bool { return q.BoolOr(key, false) }

// BoolOr takes a flag that has a default.
func (q *Query) BoolOr(key string, fallback bool) bool {
	switch strings.ToLower(q.String(key)) {
	case "":
		return fallback
	case "1", "true":
		return true
	case "0", "false", "no", "none":
		return false
	}
	q.fail(key, "must be true or false")
	return false
}

// Int takes a whole number, and reports whether there is one. Each of the words counts as none.
func (q *Query) Int(key string, words ...string) (n int, given bool) {
	text := q.String(key)
	if text == "" || slices.Contains(words, text) {
		return 0, false
	}
	parsed, err := strconv.ParseInt(text, 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		q.fail(key, fmt.Sprintf("must be from %d to %d", math.MinInt32, math.MaxInt32))
	} else if err != nil {
		q.fail(key, "must be a whole number")
	}
	return int(parsed), err == nil
}

// Time takes seconds since 1970, with any fraction. Clients send 0 for no time.
func (q *Query) Time(key string) time.Time {
	const nanoDigits = 9
	whole, fraction, _ := strings.Cut(cmp.Or(q.String(key), "0"), ".")
	seconds, err := strconv.ParseUint(whole, 10, 36)
	nanos, errNanos := strconv.ParseUint((fraction + strings.Repeat("0", nanoDigits))[:nanoDigits], 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		q.fail(key, "is too far in the future; give seconds since 1970, not milliseconds")
		return time.Time{}
	}
	if err != nil || errNanos != nil {
		q.fail(key, "must be a number of seconds since 1970")
		return time.Time{}
	}
	if seconds+nanos == 0 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), int64(nanos))
}

// Filters are the values of each kind of filter, sorted.
type Filters map[string][]string

// Filters takes the parameter "filters", which may use only the kinds that are listed.
func (q *Query) Filters(kinds ...string) Filters {
	var given map[string]jsontext.Value
	if err := json.Unmarshal([]byte(cmp.Or(q.String("filters"), "{}")), &given); err != nil {
		q.fail("filters", "must be a JSON object, with each key once")
		return nil
	}
	filters := Filters{}
	for _, kind := range slices.Sorted(maps.Keys(given)) {
		values, err := filterValues(given[kind])
		switch {
		case !slices.Contains(kinds, kind):
			q.fail("filters", fmt.Sprintf("cannot filter by %.40q; it can by %s", kind, strings.Join(kinds, ", ")))
		case err != nil:
			q.fail("filters", "must give a list of strings for "+kind)
		case len(values) > 0:
			filters[kind] = values
		}
	}
	return filters
}

// filterValues reads either spelling: a list, or an object whose keys are the values.
func filterValues(raw jsontext.Value) (values []string, err error) {
	if raw.Kind() == '{' {
		var set map[string]bool
		err = json.Unmarshal(raw, &set)
		maps.DeleteFunc(set, func(_ string, wanted bool) bool { return !wanted })
		return slices.Sorted(maps.Keys(set)), err
	}
	err = json.Unmarshal(raw, &values)
	slices.Sort(values)
	return values, err
}

// PulledImage takes the image that [ImagePull] names, with its tag or digest.
func PulledImage(q *Query) string {
	switch name, version := q.String("fromImage"), q.String("tag"); {
	case name == "" || version == "":
		return name
	case strings.Contains(version, ":"):
		return name + "@" + version
	default:
		return name + ":" + version
	}
}
