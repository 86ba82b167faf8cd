package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// An output is stdout or stderr. To a file or a pipe it passes bytes as they are. To a terminal it
// passes only text, so that nothing from a container can move the cursor or send a control sequence.
type output struct {
	file     *os.File
	terminal bool

	held []byte // an unfinished character, or a CR that may begin a CRLF
	err  error  // the first, so that printing needs no check at each line

	// giveUp, if it is set, is asked now and then while a write is blocked. Its error ends the output.
	giveUp func() error
}

// stallPause is how long a write is blocked before giveUp is asked, so a reader that keeps up loses nothing.
const stallPause = time.Second

func newOutput(file *os.File) *output {
	return &output{file: file, terminal: term.IsTerminal(int(file.Fd()))}
}

func (o *output) Write(p []byte) (int, error) {
	data := p
	if o.terminal {
		data, o.held = escape(append(o.held, p...), true)
	}
	if o.err == nil {
		o.err = o.write(data)
	}
	if o.err != nil {
		return 0, o.err
	}
	return len(p), nil
}

func (o *output) write(data []byte) error {
	if o.giveUp == nil {
		_, err := o.file.Write(data)
		return err
	}
	written, kept := make(chan error, 1), bytes.Clone(data) // the write may outlast this call
	go func() {
		_, err := o.file.Write(kept)
		written <- err
	}()
	for {
		select {
		case err := <-written:
			return err
		case <-time.After(stallPause):
			if err := o.giveUp(); err != nil {
				return err
			}
		}
	}
}

func (o *output) printf(format string, args ...any) { _, _ = fmt.Fprintf(o, format, args...) }

// flush writes what was held back, and returns the first error of any write.
func (o *output) flush() error {
	if held := string(o.held); held != "" {
		o.held = nil
		o.printf("%s", safe(held))
	}
	return o.err
}

// escape spells out all that a terminal would obey, but for newline and tab. A CR ends the line, so
// that no text can cover another. If more is to come, it holds back what depends on that.
func escape(data []byte, more bool) (escaped, held []byte) {
	escaped = make([]byte, 0, len(data))
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		switch {
		case more && (!utf8.FullRune(data) || r == '\r' && len(data) == 1):
			return escaped, bytes.Clone(data)
		case r == '\r':
			if !bytes.HasPrefix(data, []byte("\r\n")) {
				escaped = append(escaped, '\n')
			}
		case r == utf8.RuneError && size == 1:
			escaped = fmt.Appendf(escaped, `\x%02x`, data[0])
		case r != '\n' && r != '\t' && (unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)):
			escaped = fmt.Appendf(escaped, `\u%04x`, r) // which is also how JSON spells it
		default:
			escaped = append(escaped, data[:size]...)
		}
		data = data[size:]
	}
	return escaped, nil
}

func safe(text string) string {
	escaped, _ := escape([]byte(text), false)
	return string(escaped)
}

// cell makes a value safe, and keeps it from posing as another column or line.
func cell(value any) string {
	if t, ok := value.(time.Time); ok {
		if t.IsZero() {
			return ""
		}
		return t.Local().Format(time.RFC3339)
	}
	text := fmt.Sprint(value)
	if strings.ContainsAny(text, "\t\n\r") {
		text = strings.NewReplacer("\t", `\t`, "\n", `\n`, "\r", `\r`).Replace(text)
	}
	return safe(text)
}

// notef tells the user something, on stderr.
func (a *app) notef(format string, args ...any) {
	a.stderr.printf("capdock: %s\n", safe(fmt.Sprintf(format, args...)))
}

// printJSON prints a value on one line, or indented for a terminal.
func (a *app) printJSON(value any) {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	if a.stdout.terminal {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(value); a.stdout.err == nil {
		a.stdout.err = err
	}
}

// report prints a value as JSON if that was asked for, and otherwise calls forPeople.
func (a *app) report(value any, forPeople func()) {
	if a.json {
		a.printJSON(value)
	} else {
		forPeople()
	}
}

// reportf is report, where people get one line.
func (a *app) reportf(value any, format string, args ...any) {
	a.report(value, func() { a.stdout.printf(format, args...) })
}

// A table prints aligned rows on stdout.
type table struct{ *tabwriter.Writer }

func (a *app) table(headings ...any) table {
	t := table{tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t table) row(values ...any) {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = cell(value)
	}
	_, _ = fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// field is a row of a name and a value, and is left out if the value is empty.
func (t table) field(name string, value any) {
	if cell(value) != "" {
		t.row(name, value)
	}
}

func (t table) end() { _ = t.Flush() } // the output keeps the error

// quietWait is how long a wait may last before a person wonders whether anything is happening.
const quietWait = 2 * time.Second

// progress shows on a terminal how long a wait has lasted, until stop is called.
func (a *app) progress(what string) (stop func()) {
	if !a.stderr.terminal {
		return func() {}
	}
	const clearLine = "\r\x1b[K"
	stopped := make(chan struct{})
	var shown sync.WaitGroup
	shown.Go(func() {
		began, ending := time.Now(), ""
		for pause := quietWait; ; pause, ending = time.Second, clearLine {
			select {
			case <-stopped:
				fmt.Fprint(a.stderr.file, ending)
				return
			case <-time.After(pause):
				fmt.Fprintf(a.stderr.file, "%s%.40s: %v (Ctrl-C cancels)", clearLine, cell(what), time.Since(began).Round(time.Second))
			}
		}
	})
	return sync.OnceFunc(func() { close(stopped); shown.Wait() })
}

// A liveWriter takes the progress line away before there is output to show.
type liveWriter struct {
	to           io.Writer
	stopProgress func()
}

func (w liveWriter) Write(p []byte) (int, error) {
	if len(p) > 0 {
		w.stopProgress()
	}
	return w.to.Write(p)
}
