//go:build linux && !race

package limits_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/forge"
)

const loggedID = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

// logged returns a line of an audit file, for a stop of "box". A search does not check the chain, so it has none.
func logged(event enforce.Event, call, subject, reason string) string {
	r := enforce.Record{
		Time: time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC), Event: event, Call: call, Verb: capability.Stop, Reason: reason,
		ContainerName: "box", ContainerID: loggedID, Links: []enforce.RecordLink{{ID: loggedID, Subject: subject}},
	}
	if event == enforce.EventOutcome {
		r.Outcome = enforce.Done
	}
	return `{"prev":"` + strings.Repeat("0", 64) + `",` + forge.JSON(r)[1:] + "\n"
}

// loggedOfSize returns a line of n bytes before its newline.
func loggedOfSize(event enforce.Event, call string, n int) string {
	return logged(event, call, "ops", x(n+2-len(logged(event, call, "ops", "x"))))
}

func oneCall() string { return logged(enforce.EventOutcome, "one", "ops", "") }

func auditLog(t *testing.T, text string, flags ...string) (string, error) {
	return output(t, append([]string{"audit", "log", fileOf(t, text, len(text))}, flags...)...)
}

// foundBy searches a log of one call. If that is not shown, what is printed in its place is the error.
func foundBy(flag string, value func(n int) string) attempt {
	return func(t *testing.T, n int) error {
		shown, _ := auditLog(t, oneCall(), flag, value(n))
		if !strings.Contains(shown, " done ") {
			return errors.New(shown)
		}
		return nil
	}
}

// cell checks that the table shows the most characters of a cell and marks a cut, and that JSON has them all.
func cell(most int, letter string, line func(text string) string) attempt {
	return func(t *testing.T, n int) error {
		text := strings.Repeat(letter, n)
		require.Contains(t, must(auditLog(t, line(text), "--json")), text)
		table := must(auditLog(t, line(text)))
		require.Equal(t, most, strings.Count(table, letter))
		return cutIf(strings.Contains(table, letter+"…"))
	}
}

func TestAuditLog(t *testing.T) {
	digits := func(n int) string { return loggedID[:n] }
	check(t, []limit{
		{name: "line", at: 17 * MiB, refusal: "line 2 is longer than any record", mib: 512, cpu: 10 * time.Second, try: func(t *testing.T, n int) error {
			shown, err := auditLog(t, oneCall()+loggedOfSize(enforce.EventOutcome, "long", n-1)+oneCall())
			require.Equal(t, map[bool]int{true: 3, false: 1}[err == nil], strings.Count(shown, " done "))
			return err
		}},
		{name: "calls that wait for an outcome", at: 32 * MiB, refusal: "32 MiB", mib: 512, cpu: 10 * time.Second, try: func(t *testing.T, n int) error {
			var allowed, ended strings.Builder
			for i, call := range each(32, "%d") {
				allowed.WriteString(loggedOfSize(enforce.EventAllowed, call, (n+i)/32))
				ended.WriteString(logged(enforce.EventOutcome, call, "ops", ""))
			}
			shown := must(auditLog(t, allowed.String()+ended.String()))
			require.Equal(t, 32, strings.Count(shown, " done "))
			if strings.Contains(shown, " allowed ") {
				return errors.New(shown)
			}
			require.NotContains(t, shown, "MiB")
			return nil
		}},
		{name: "damaged lines at the start", at: 100, far: 1_000_000, refusal: "more than 100 lines that are not records", try: func(t *testing.T, n int) error {
			shown, err := auditLog(t, strings.Repeat("junk\r\n\r\n", n)+oneCall())
			if !strings.Contains(shown, " done ") {
				return err
			}
			require.ErrorContains(t, err, fmt.Sprint(n, " line(s)"))
			return nil
		}},
		{name: "damaged lines that are named", at: 10, far: 100_000, refusal: cut, try: func(t *testing.T, n int) error {
			shown, err := auditLog(t, oneCall()+strings.Repeat("junk\n", n)+oneCall())
			require.ErrorContains(t, err, fmt.Sprint(n, " line(s)"))
			require.Equal(t, []int{2, 10}, []int{strings.Count(shown, " done "), strings.Count(shown, "not an audit record")})
			return cutIf(!strings.Contains(shown, fmt.Sprintf(":%d: ", n+1)))
		}},
		{name: "detail", at: 160, far: MiB, refusal: cut, try: cell(160, "é", func(text string) string { return logged(enforce.EventOutcome, "one", "ops", text) })},
		{name: "subject", at: 60, refusal: cut, try: cell(60, "q", func(text string) string { return logged(enforce.EventOutcome, "one", text, "") })},
		{name: "rows that are aligned together", at: 1000, refusal: cut, try: func(t *testing.T, n int) error {
			table := must(auditLog(t, strings.Repeat(oneCall(), n-1)+logged(enforce.EventOutcome, "last", x(40), "")))
			rows := strings.Split(strings.TrimSpace(table), "\n")[1:]
			require.Len(t, rows, n)
			return cutIf(len(rows[0]) != len(rows[n-1]))
		}},
		{name: "fewest digits of a link", at: 12, past: 11, refusal: "12 or more", try: foundBy("--link", digits)},
		{name: "fewest digits of a container", at: 12, past: 11, refusal: "12 or more", try: foundBy("--container", digits)},
		{name: "days ago", at: 65535, refusal: "at most 65535 days", try: foundBy("--since", func(n int) string { return fmt.Sprint(n, "d") })},
	})
}
