package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// grepBuffer holds most source files in one read. It grows for longer lines.
	grepBuffer = 128 << 10
	// binarySniff is how far into a file a NUL marks it as binary, as in git.
	binarySniff = 8000
	// maxBinarySearch bounds a binary file that is searched, only to learn whether to report it. A
	// larger one is reported unread, so that archives and databases do not slow every search.
	maxBinarySearch = 1 << 20
	// longLine is the length past which a line is matched in the slower way that can be cancelled.
	longLine = 16 << 10
)

// Grep sends each line that matches q.Pattern, in q.Path or in the files below it that match q.Glob.
// With q.Listed it looks in q.Paths instead. A binary file is reported as skipped, unless it was found
// in a folder and is known to hold no match.
func Grep(ctx context.Context, fsys FS, q *wire.Query, sink Sink, consent Consent) error {
	pattern, err := compile(q.Pattern)
	if err != nil {
		return err
	}
	t, err := openTree(ctx, fsys, q.Root, false)
	if err != nil {
		return err
	}
	defer t.close()
	g := &grep{ctx: ctx, pattern: pattern, context: q.Context, named: q.Path, sink: sink, buf: make([]byte, grepBuffer)}
	if q.Listed {
		return g.listed(t, q)
	}
	w := newWalk(ctx, q, sink, consent, func(dir Dir, child Child, p string) error {
		if child.Kind != wire.File {
			return nil
		}
		return g.file(dir, child.Name, p)
	})
	return t.at(q.Path, func(dir Dir, name string) error {
		info, err := dir.Stat(name)
		switch {
		case err != nil:
			return err
		case info.Kind == wire.Directory:
			return w.begin(t, dir, name)
		case info.Kind != wire.File:
			return info.Regular()
		}
		return g.file(dir, name, q.Path)
	})
}

type grep struct {
	ctx     context.Context
	pattern *matcher
	context int    // lines before and after each match
	named   string // the path of the query
	sink    Sink
	buf     []byte
}

func (g *grep) listed(t tree, q *wire.Query) error {
	for _, p := range q.Paths {
		err := t.at(p, func(dir Dir, name string) error {
			if err := checkRegular(dir, name); err != nil {
				return err
			}
			return g.file(dir, name, p)
		})
		switch {
		case g.ctx.Err() != nil:
			return wire.Abandoned
		case err != nil && p == q.Path:
			return err
		case err != nil && !errors.Is(err, wire.NotFound):
			g.sink(wire.Skipped, (*wire.Text)(&p))
		}
	}
	return nil
}

func (g *grep) file(dir Dir, name, path string) error {
	file, info, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()

	source := cancellable{g.ctx, file}
	line, held, out := 1, 0, &surroundings{sink: g.sink, path: path, size: g.context}
	for {
		n, err := io.ReadFull(source, g.buf[held:])
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		text := g.buf[:held+n]
		if line == 1 && (isBinary(text) || isUTF16(text)) {
			if path == g.named || isUTF16(text) || info.Size > maxBinarySearch || g.mayHoldMatch(text, source) {
				g.sink(wire.Skipped, (*wire.Text)(&path))
			}
			return nil
		}
		if last {
			return g.lines(text, out, line, true)
		}
		whole := bytes.LastIndexByte(text, '\n') + 1
		if err := g.lines(text[:whole], out, line, false); err != nil {
			return err
		}
		line += bytes.Count(text[:whole], []byte{'\n'})
		if held = copy(g.buf, text[whole:]); held == len(g.buf) {
			if held >= wire.MaxFileSize {
				return wire.TooLarge
			}
			g.buf = slices.Grow(g.buf, held)[:2*held]
		}
	}
}

func isUTF16(text []byte) bool {
	return bytes.HasPrefix(text, []byte{0xFF, 0xFE}) || bytes.HasPrefix(text, []byte{0xFE, 0xFF})
}

// mayHoldMatch reads the rest of a binary file, and is false only if no line of it matches.
func (g *grep) mayHoldMatch(start []byte, rest io.Reader) bool {
	whole, err := io.ReadAll(io.MultiReader(bytes.NewReader(start), io.LimitReader(rest, maxBinarySearch)))
	found := false
	return err != nil || g.eachMatch(whole, func(int, int, []byte) { found = true }) != nil || found
}

// lines searches whole lines, of which the first has this number. last says that they end the file.
func (g *grep) lines(text []byte, out *surroundings, number int, last bool) error {
	if number == 1 {
		text = bytes.TrimPrefix(text, byteOrderMark)
	}
	passed, next := 0, number // where the lines after the last match begin
	err := g.eachMatch(text, func(index, start int, line []byte) {
		out.pass(text[passed:start], next, false)
		out.match(line, number+index)
		passed, next = start+len(line), number+index+1
	})
	if err == nil {
		out.pass(text[passed:], next, last)
	}
	return err
}

// eachMatch calls found with each line that matches, ending included, and its index and offset in text.
func (g *grep) eachMatch(text []byte, found func(index, start int, line []byte)) error {
	for index, next := 0, 0; ; index++ {
		at := g.pattern.candidate(text[next:])
		if at < 0 {
			return nil
		}
		start := next + bytes.LastIndexByte(text[next:next+at], '\n') + 1
		index += bytes.Count(text[next:start], []byte{'\n'})
		line := text[start:]
		if end := bytes.IndexByte(line, '\n'); end >= 0 {
			line = line[:end+1]
		}
		matches := g.pattern.exact || g.match(withoutEnding(line))
		if g.ctx.Err() != nil {
			return wire.Abandoned
		}
		if next = start + len(line); matches {
			found(index, start, line)
		}
	}
}

// match stops early if the call is cancelled, and its answer then means nothing.
func (g *grep) match(line []byte) bool {
	if len(line) <= longLine {
		return g.pattern.Match(line)
	}
	return g.pattern.MatchReader(bufio.NewReader(cancellable{g.ctx, bytes.NewReader(line)}))
}

// shorten cuts a long line between two characters.
func shorten(line []byte) []byte {
	if len(line) <= wire.MaxLine {
		return line
	}
	end := wire.MaxLine
	for end > wire.MaxLine-utf8.UTFMax && !utf8.RuneStart(line[end]) {
		end--
	}
	return line[:end]
}
