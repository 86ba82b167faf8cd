package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/auditlog"
	"github.com/capdock/capdock/internal/names"
)

const (
	// logPage is how many rows are aligned together. Aligning them all would hold the whole log in memory.
	logPage = 1000

	// maxDetail keeps a script or a long batch from filling the screen, in characters. JSON has it all.
	maxDetail = 160

	// maxSubject keeps one long name from widening every row.
	maxSubject = 60

	noCell = "-"
)

// A logPrinter prints audit entries as they come, as a table or as one line of JSON each.
type logPrinter struct {
	buffer  *bufio.Writer // the output keeps its errors
	encoder *json.Encoder // nil for a table
	table   table
	rows    int
}

func (a *app) newLogPrinter() *logPrinter {
	p := &logPrinter{buffer: bufio.NewWriterSize(a.stdout, 64<<10)}
	p.table = table{tabwriter.NewWriter(p.buffer, 0, 0, 2, ' ', 0)}
	if a.json {
		p.encoder = json.NewEncoder(p.buffer)
		p.encoder.SetEscapeHTML(false)
	}
	return p
}

func (p *logPrinter) print(e *auditlog.Entry) {
	if p.encoder != nil {
		_ = p.encoder.Encode(e) // it was read from JSON, so only the output can fail
		return
	}
	if p.rows == 0 {
		p.table.row("TIME", "OUTCOME", "CALL", "NODE", "CONTAINER", "VOUCHED", "CLAIMED", "VIA", "PEER", "DETAIL")
	}
	cells := []any{e.Time}
	for _, text := range []string{
		string(e.Status), strings.TrimSpace(string(e.Verb) + " " + asWord(cmp.Or(e.Command, e.Profile, e.Root))),
		asWord(e.Node), asWord(cmp.Or(e.ContainerName, shortID(e.ContainerID))),
		vouched(e), cutTo(maxSubject, askedBy(e.Claimed)), string(e.Via), e.Peer, cutTo(maxDetail, strings.Join(logDetails(e), " ")),
	} {
		cells = append(cells, cmp.Or(text, noCell))
	}
	p.table.row(cells...)
	if p.rows++; p.rows%logPage == 0 {
		p.table.end()
	}
}

func (p *logPrinter) flush() {
	p.table.end()
	_ = p.buffer.Flush()
}

// vouched names whoever the issuer signed the token for, or failing that the token.
func vouched(e *auditlog.Entry) string {
	switch {
	case e.Vouched != "":
		return cutTo(maxSubject, askedBy([]string{e.Vouched}))
	case len(e.Links) > 0:
		return "(link " + shortID(string(e.Links[0].ID)) + ")"
	case e.Event == enforce.EventDenied:
		return "(unverified)"
	}
	return ""
}

func shortID(id string) string { return id[:min(len(id), names.ShortIDLen)] }

// asWord quotes text that could be read as several words, or as several columns.
func asWord(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r == '"' || !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func cutTo(most int, text string) string {
	if len(text) <= most {
		return text
	}
	if cut := fmt.Sprintf("%.*s", most, text); len(cut) < len(text) {
		return cut + "…"
	}
	return text
}

// logDetails returns what else the call was about, and then why it ended as it did.
func logDetails(e *auditlog.Entry) (words []string) {
	add := func(text string) {
		if text != "" && len(words) < maxDetail {
			words = append(words, text)
		}
	}
	if e.Code != "" {
		add("(" + string(e.Code) + ")")
	}
	add(asWord(e.Destination))
	for _, arg := range e.Args {
		for _, value := range arg.Values {
			add(asWord(arg.Name) + "=" + asWord(value))
		}
	}
	for _, file := range e.Files {
		add(asWord(file.Path) + describeFile(file))
	}
	if len(e.Files) == 0 {
		for _, path := range slices.Concat(e.Paths, e.Deletes) {
			add(asWord(path))
		}
	}
	if e.Force {
		add("force")
	}
	for _, name := range slices.Sorted(maps.Keys(e.Options)) {
		add(asWord(name) + "=" + asWord(e.Options[name]))
	}
	if e.Operation != "" {
		add("(operation " + asWord(e.Operation) + ")")
	}
	if len(e.Approvers) > 0 {
		add("(approved)")
	}
	add(e.Reason)
	return words
}

func describeFile(file enforce.RecordFile) string {
	switch {
	case file.Deleted:
		return " (deleted)"
	case file.Digest == "" && file.Size == 0:
		return ""
	}
	return fmt.Sprintf(" (%d bytes)", file.Size)
}
