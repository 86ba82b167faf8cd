package mcpserver

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/internal/app/calls"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/primitives"
)

// searchPage is how far a search looks past a cursor, unless the caller gives a limit. It is the
// library's default, and more than fits in an answer.
const searchPage = 1000

// A cursor names the last item of a page by its place in the list's order, and not by its number. So
// the next page misses nothing if items have come or gone, and any replica can give it. It allows
// nothing: each page is a call of its own.
type cursor struct {
	Call string    `json:"c"`
	Time time.Time `json:"t,omitzero"` // a container's creation, an event's time, or where a log begins
	Key  string    `json:"k,omitzero"` // an ID or a path
	Line int       `json:"l,omitzero"`

	// Passed is how many results the next call will find again before it comes to a new one.
	Passed int `json:"p,omitzero"`

	// These say how far a log has been read.
	Stdout mark `json:"o,omitzero"`
	Stderr mark `json:"e,omitzero"`
}

func (c cursor) String() string {
	encoded, _ := json.Marshal(c) // it holds nothing that can fail to encode
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// paged reports whether the call's result is given in pages.
func paged(call calls.Call) bool {
	return slices.Contains([]string{"ps", "logs", "events", "file-ls", "file-find", "file-grep", "op-ls"}, call.Name)
}

// resume takes the cursor out of a call's input, and changes the input so that the result goes past the cursor.
func resume(call calls.Call, input calls.Input) (*cursor, error) {
	text, err := calls.Take[string](input, cursorField)
	if text == "" || err != nil {
		return nil, err
	}
	var c cursor
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(encoded, &c) != nil || c.Call != call.Name || c.Passed < 0 || c.Passed > shim.MaxLimit {
		return nil, &calls.InputError{Field: cursorField.Name, Reason: "is not one that this tool gave; leave it out to begin again"}
	}
	switch call.Name {
	case "ps":
		return &c, nil
	case "logs":
		if !c.Time.IsZero() {
			input["since"] = c.Time.Format(time.RFC3339Nano)
		}
		return &c, nil
	case "op-ls":
		input["after"] = c.Key
		return &c, nil
	case "events":
		input["since"] = c.Time.Format(time.RFC3339Nano)
	}
	limit, err := calls.Take[int](input, calls.Field{Name: "limit", Type: calls.Int})
	input["limit"] = min(c.Passed+min(cmp.Or(limit, searchPage), shim.MaxLimit), shim.MaxLimit)
	return &c, err
}

// A page is the part of a list that fits in an answer.
type page[T any] struct {
	calls.List[T]
	Cursor string `json:"cursor,omitzero"`
}

// pageOf keeps as many items as fit, from the index first on, and at least one. place returns the cursor
// of the item at an index.
func pageOf[T any](in *invocation, list calls.List[T], first int, place func(int) cursor) (p page[T], cut string) {
	end, size := first, 0
	for ; end < len(list.Items); end++ {
		note := dropHugeLabels(&list.Items[end])
		encoded, _ := json.Marshal(list.Items[end]) // encoding the answer reports any error
		if size += len(encoded); size > maxList && end > first {
			break
		}
		cut += note
	}
	p.List = list
	p.Items, p.Truncated = list.Items[first:end], list.Truncated || end < len(list.Items)
	switch {
	case !p.Truncated:
		return p, cut
	case end == 0 || end == first && in.cursor != nil && end <= in.cursor.Passed:
		return p, cut + "There may be more than one search can reach. Narrow it."
	}
	next := place(end - 1)
	if next.Call = in.tool.call.Name; end == first && in.cursor != nil {
		next.Key, next.Line = in.cursor.Key, in.cursor.Line // new items before the cursor took up the limit
	}
	p.Cursor = next.String()
	return p, cut + fmt.Sprintf("The list is cut here, and there may be more. Repeat the call with the cursor %q.", p.Cursor)
}

// dropHugeLabels keeps one container from making a page too large to show.
func dropHugeLabels(item any) (note string) {
	var c *primitives.Container
	switch item := item.(type) {
	case *primitives.Container:
		c = item
	case *primitives.Event:
		c = &item.Container
	default:
		return ""
	}
	if encoded, _ := json.Marshal(c.Labels); len(encoded) <= maxList {
		return ""
	}
	c.Labels = nil
	return "The labels of " + c.Name + " are too long for a list, and are left out. "
}

// pageAfter is pageOf for a list in the order that compare gives.
func pageAfter[T any](in *invocation, list calls.List[T], place func(T) cursor, compare func(a, b cursor) int) (page[T], string) {
	slices.SortStableFunc(list.Items, func(a, b T) int { return compare(place(a), place(b)) })
	first := 0
	for in.cursor != nil && first < len(list.Items) && compare(place(list.Items[first]), *in.cursor) <= 0 {
		first++
	}
	return pageOf(in, list, first, func(i int) cursor {
		c := place(list.Items[i])
		c.Passed = i + 1
		return c
	})
}

func newestFirst(a, b cursor) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Key, b.Key)) }

func depthFirst(a, b cursor) int {
	// NUL is in no name, and comes before every other byte.
	return cmp.Or(cmp.Compare(strings.ReplaceAll(a.Key, "/", "\x00"), strings.ReplaceAll(b.Key, "/", "\x00")), cmp.Compare(a.Line, b.Line))
}

// pageOfEvents goes by time, and by number among the events of one instant.
func pageOfEvents(in *invocation, list calls.List[primitives.Event]) (page[primitives.Event], string) {
	events, first := list.Items, 0
	if c := in.cursor; c != nil {
		for again := c.Passed; first < len(events) && (events[first].Time.Before(c.Time) || events[first].Time.Equal(c.Time) && again > 0); first++ {
			if events[first].Time.Equal(c.Time) {
				again--
			}
		}
	}
	return pageOf(in, list, first, func(i int) cursor {
		c := cursor{Time: events[i].Time}
		for ; i >= 0 && events[i].Time.Equal(c.Time); i-- {
			c.Passed++
		}
		return c
	})
}
