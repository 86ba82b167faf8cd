package auditlog_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/auditlog"
	"github.com/capdock/capdock/internal/testing/heaptest"
)

type (
	filter   = auditlog.Filter
	statuses = []auditlog.Status
)

func hour(n int) time.Time { return time.Date(2030, 1, 2, n, 0, 0, 0, time.UTC) }

// line is a record of a stop of web-1 by ops, unless change says otherwise. The chain is not checked, so it has none.
func line(at int, call string, event enforce.Event, change ...func(*enforce.Record)) string {
	r := enforce.Record{
		Time: hour(at), Event: event, Call: call, Via: enforce.ViaCommand, Issuer: "issuer", Node: "a", Verb: capability.Stop,
		ContainerID: strings.Repeat("c1", 32), ContainerName: "web-1",
	}
	by("ops")(&r)
	if event == enforce.EventOutcome {
		r.Outcome = enforce.Done
	}
	for _, f := range change {
		f(&r)
	}
	encoded, _ := json.Marshal(r)
	return `{"prev":"` + strings.Repeat("0", 64) + `",` + string(encoded[1:]) + "\n"
}

func whole(at int, call string, change ...func(*enforce.Record)) string {
	return line(at, call, enforce.EventAllowed, change...) + line(at, call, enforce.EventOutcome, change...)
}

func by(subjects ...string) func(*enforce.Record) {
	return func(r *enforce.Record) {
		r.Links = nil
		for _, subject := range subjects {
			r.Links = append(r.Links, enforce.RecordLink{ID: capability.ID(fmt.Sprintf("%064x", subject)), Subject: subject})
		}
	}
}

func folder(t testing.TB, files map[string]string) (current string) {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return filepath.Join(dir, "audit.jsonl")
}

func logOf(t testing.TB, text string) string {
	return folder(t, map[string]string{"audit.jsonl": text})
}

// found returns each entry as its call and status, and each error without its folder.
func found(t testing.TB, path string, f filter) string {
	log, err := auditlog.OpenRotated(path)
	require.NoError(t, err)
	defer log.Close()
	var all []string
	for e, err := range log.Search(t.Context(), f) {
		if err != nil {
			all = append(all, strings.TrimPrefix(err.Error(), filepath.Dir(path)+string(filepath.Separator)))
		} else {
			all = append(all, e.Call+" "+string(e.Status))
		}
	}
	return strings.Join(all, ", ")
}

func packed(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestEachFilterSelectsItsCallsAndNoOthers(t *testing.T) {
	path := logOf(t, line(1, "crashed", enforce.EventAllowed)+line(1, "stream", enforce.EventAllowed, by("first"))+
		whole(2, "plain")+
		whole(3, "posing", by("mallory", "", "ops"), func(r *enforce.Record) { r.Node = "b" })+
		line(4, "refused", enforce.EventDenied, by(`<é "x">`), func(r *enforce.Record) {
			r.Code, r.ContainerID, r.ContainerName, r.Reason = enforce.CodeContainer, "", "db", "only web-1, for ops; done"
		})+
		line(5, "write", enforce.EventAllowed, func(r *enforce.Record) { r.Verb, r.Deletes = capability.FileWrite, []string{"x"} })+
		line(5, "write", enforce.EventEgress, func(r *enforce.Record) { r.Verb, r.Code = capability.Exec, enforce.CodeEgress })+
		line(5, "other", enforce.EventCancelled, by("agent"))+
		line(7, "write", enforce.EventOutcome, func(r *enforce.Record) {
			r.Verb, r.Deletes, r.Files = capability.FileWrite, []string{"x"}, []enforce.RecordFile{{Path: "f", Digest: "d1"}}
		})+
		line(9, "stream", enforce.EventOutcome, by("second"), func(r *enforce.Record) { r.Outcome = enforce.Cancelled }))
	for _, c := range []struct {
		filter
		want string
	}{
		{filter{}, "plain done, posing done, refused denied, write denied, other cancel-asked, write done, stream cancelled, crashed allowed"},
		{filter{Containers: []string{"db"}}, "refused denied"},
		{filter{Containers: []string{"web"}}, ""},
		{filter{Containers: []string{"c1c1"}}, ""},
		{filter{Containers: []string{"w*-1"}, Nodes: []string{"b"}}, "posing done"},
		{filter{Containers: []string{"c1c1c1c1c1c1", "db"}, Since: hour(3), Until: hour(5)}, "posing done, refused denied, stream cancelled"},
		{filter{Subjects: []string{"ops"}, Verbs: []capability.Verb{capability.Stop}}, "plain done, posing done, crashed allowed"},
		{filter{Subjects: []string{"ops"}, VouchedOnly: true, Until: hour(4)}, "plain done, crashed allowed"},
		{filter{Subjects: []string{`<é "x">`}}, "refused denied"},
		{filter{Subjects: []string{"first"}}, "stream cancelled"},
		{filter{Subjects: []string{"second"}}, "stream cancelled"},
		{filter{Links: []string{fmt.Sprintf("%064x", "mallory")}}, "posing done"},
		{filter{Verbs: []capability.Verb{capability.FileDelete}}, "write done"},
		{filter{Statuses: statuses{auditlog.Denied}}, "refused denied, write denied"},
		{filter{Statuses: statuses{auditlog.Allowed}}, "crashed allowed"},
		{filter{Statuses: statuses{"cancelled"}}, "stream cancelled"},
		{filter{Statuses: statuses{"cancel-asked"}}, "other cancel-asked"},
		{filter{Digests: []string{"d1"}}, "write done"},
		{filter{Since: hour(6), Until: hour(7)}, "write done, stream cancelled"},
		{filter{Since: hour(10)}, ""},
	} {
		assert.Equal(t, c.want, found(t, path, c.filter), "%+v", c.filter)
	}
}

func TestRotatedFilesAreReadInTheOrderOfTheirRecords(t *testing.T) {
	path := folder(t, map[string]string{
		"audit.jsonl":            line(6, "split", enforce.EventOutcome),
		"audit.jsonl.1":          line(5, "split", enforce.EventAllowed),
		"audit.jsonl.10.gz":      packed(whole(2, "b")),
		"audit.jsonl-20300102":   whole(3, "c"),
		"audit-2030-01-01.jsonl": whole(1, "a"),
		"audit.jsonl.old":        whole(4, "d"),
		"audit.jsonl.3":          "",
		"audit.jsonl.head":       "0123\n",
		"audit.jsonl.txt":        strings.Repeat("junk\n", 101) + whole(1, "far down"),
		"audit-other.jsonl":      whole(1, "of another config"),
	})
	assert.Equal(t, "a done, b done, c done, d done, split done", found(t, path, filter{}))
	require.NoError(t, os.Remove(path))
	assert.Equal(t, "split allowed", found(t, path, filter{Since: hour(5)}))

	require.NoError(t, os.WriteFile(path+".2.xz", []byte("\xfd7zXZ\x00"), 0o600))
	_, err := auditlog.OpenRotated(path)
	assert.ErrorContains(t, err, "audit.jsonl.2.xz: this is no audit file")
	_, err = auditlog.OpenRotated(folder(t, nil))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestDamageIsNamedAndHidesNothingElse(t *testing.T) {
	a, b := whole(1, "a"), whole(2, "b")
	for text, want := range map[string]string{
		"\ufeff" + strings.ReplaceAll(a+"\n"+b, "\n", " \r\n"): "a done, b done",
		a + strings.TrimSpace(b):                               "a done, b done",
		a + b[:len(b)-9]:                                       "a done, b allowed",
		"junk\n" + a:                                           "audit.jsonl:1: this is not an audit record, a done",
		strings.Replace(a, `"done"`, `done`, 1) + b:            "audit.jsonl:2: this is not an audit record, b done",
		strings.Replace(a, `"time"`, `"tim"`, 1) + b:           "audit.jsonl:1: this is not an audit record, a done, b done",
		packed(a + b)[:len(packed(a+b))-4]:                     "a done, b done, audit.jsonl: audit file: reading line 5: unexpected EOF",
	} {
		assert.Equal(t, want, found(t, logOf(t, text), filter{}))
	}
}

func TestAFileOfTheFirstReleaseIsRead(t *testing.T) {
	assert.Equal(t, "one done, two denied", found(t, "../../../enforce/auditfile/testdata/v1.jsonl", filter{Subjects: []string{"ann"}, VouchedOnly: true}))
}

func TestCallsThatNeverEndTakeBoundedMemory(t *testing.T) {
	const calls, size = 80, 1 << 20
	path := logOf(t, "")
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	large := line(1, "CALL", enforce.EventAllowed, func(r *enforce.Record) { r.Reason = strings.Repeat("x", size) })
	for i := range calls {
		_, err := file.WriteString(strings.Replace(large, "CALL", fmt.Sprint(i), 1))
		require.NoError(t, err)
	}
	require.NoError(t, file.Close())
	log, err := auditlog.Open(path)
	require.NoError(t, err)
	defer log.Close()
	before, seen, warnings := heaptest.Live(), 0, 0
	for e, err := range log.Search(t.Context(), filter{}) {
		if errors.Is(err, auditlog.ErrCrowded) {
			warnings++
			continue
		}
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(seen), e.Call)
		if seen++; seen%20 == 1 {
			require.Less(t, heaptest.Live()-before, 48<<20)
		}
	}
	assert.Equal(t, calls, seen)
	assert.Equal(t, 1, warnings)
}

func TestTimesAreReadAsPeopleGiveThem(t *testing.T) {
	now := time.Date(2030, 3, 1, 0, 30, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"today": "2030-03-01T00:00:00+01:00", "yesterday": "2030-02-28T00:00:00+01:00", "90m": "2030-02-28T23:00:00+01:00",
		"7d": "2030-02-22T00:30:00+01:00", "2030-01-02": "2030-01-02T00:00:00+01:00", "2030-01-02 15:04": "2030-01-02T15:04:00+01:00",
		"2030-01-02T15:04:05": "2030-01-02T15:04:05+01:00", "2030-01-02T15:04:05Z": "2030-01-02T15:04:05Z",
	} {
		got, err := auditlog.ParseTime(text, now)
		require.NoError(t, err)
		assert.Equal(t, want, got.Format(time.RFC3339))
	}
	for _, text := range []string{"", "-1h", "-1d", "01/02/2030", "2030-02-30", "7"} {
		_, err := auditlog.ParseTime(text, now)
		assert.Error(t, err, text)
	}
}

// FuzzSearch holds that the sieve, which reads no JSON, never drops a call that its subject should find.
func FuzzSearch(f *testing.F) {
	f.Add("ops", "")
	f.Add("<é\u2028\\\"*>", `{"prev":"","time":"2030-01-02T00:00:00Z","event":"allowed","call":""}`)
	f.Fuzz(func(t *testing.T, subject, damage string) {
		if subject = strings.ToValidUTF8(subject, "?"); subject == "" {
			return
		}
		path := logOf(t, whole(1, "it", by(subject))+damage)
		assert.Contains(t, found(t, path, filter{Subjects: []string{subject}}), "it done")
	})
}

func BenchmarkSearch(b *testing.B) {
	var text strings.Builder
	for i := range 50_000 {
		text.WriteString(whole(i%24, fmt.Sprint(i), by("service", fmt.Sprint("job-", i%1000, "."))))
	}
	path := logOf(b, text.String())
	for name, f := range map[string]filter{"all": {}, "subject": {Subjects: []string{"job-7."}}, "outcome": {Statuses: statuses{auditlog.Denied}}} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(text.Len()))
			for b.Loop() {
				found(b, path, f)
			}
		})
	}
}
