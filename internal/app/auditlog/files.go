package auditlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/enforce/auditfile"
)

const (
	// separators are what tools put between a file's name and the number or date of its rotation.
	separators = ".-_"

	// maxDamaged is how many lines may come before a file's first record. A file of another kind is not read to its end.
	maxDamaged = 100
)

var errForeign = errors.New("this is no audit file, plain or in gzip; to read one that is packed in another way, unpack it into `capdock audit log -`")

// A Log is some open audit files, the oldest first. They are all opened before any is read, so a rotation
// during a long search loses nothing.
type Log struct{ files []file }

type file struct {
	*os.File
	first time.Time // of its first record; zero if it has none, or cannot be read twice
}

// Stream returns the log that an open file holds, such as stdin.
func Stream(f *os.File) *Log { return &Log{[]file{{File: f}}} }

// Open opens exactly these files.
func Open(paths ...string) (*Log, error) {
	log := &Log{}
	for _, path := range paths {
		if err := log.add(path); err != nil {
			return nil, errors.Join(err, log.Close())
		}
	}
	return log, nil
}

// OpenRotated opens an audit file, and those beside it that it has been rotated to.
func OpenRotated(path string) (*Log, error) {
	folder, current := filepath.Split(path)
	beside, err := os.ReadDir(filepath.Clean(folder))
	if err != nil {
		return nil, err
	}
	log := &Log{}
	for _, entry := range beside {
		related, numbered := rotation(current, entry.Name())
		if !related || entry.IsDir() {
			continue
		}
		// A file such as audit.jsonl.head is something else, but audit.jsonl.2.xz has records.
		if err := log.add(filepath.Join(folder, entry.Name())); err != nil && (numbered || !errors.Is(err, errForeign)) {
			return nil, errors.Join(err, log.Close())
		}
	}
	if err := log.add(path); err != nil && (len(log.files) == 0 || !errors.Is(err, fs.ErrNotExist)) {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

// rotation reports whether name may be what current was moved to, as audit.jsonl.1.gz, audit.jsonl.old and
// audit-2026-01-02.jsonl are for audit.jsonl, and whether it has a number or a date.
func rotation(current, name string) (related, numbered bool) {
	marked := func(rest string) (related, numbered bool) {
		related = len(rest) > 1 && strings.Contains(separators, rest[:1])
		return related, related && '0' <= rest[1] && rest[1] <= '9'
	}
	if rest, ok := strings.CutPrefix(name, current); ok {
		return marked(rest)
	}
	extension := filepath.Ext(current)
	rest, ok := strings.CutPrefix(name, strings.TrimSuffix(current, extension))
	_, numbered = marked(rest)
	related = ok && numbered && strings.Contains(rest, extension)
	return related, related
}

// add goes by a file's first record for its place, since names count up under some tools and down under others.
func (l *Log) add(path string) error {
	opened, err := os.Open(path)
	if err != nil {
		return err
	}
	f := file{File: opened}
	info, err := f.Stat()
	switch {
	case err != nil:
	case slices.ContainsFunc(l.files, func(other file) bool { return other.is(info) }):
		return f.Close()
	case info.Mode().IsRegular():
		f.first, err = firstTime(io.NewSectionReader(f, 0, math.MaxInt64))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w", path, err), f.Close())
	}
	l.files = append(l.files, f)
	slices.SortStableFunc(l.files, func(a, b file) int { return a.first.Compare(b.first) })
	return nil
}

func (f file) is(info fs.FileInfo) bool {
	own, err := f.Stat()
	return err == nil && os.SameFile(own, info)
}

// firstTime allows for a few damaged lines, so that they do not hide the rest of a file.
func firstTime(r io.Reader) (first time.Time, err error) {
	if r, err = unpacked(r); err != nil {
		return first, err
	}
	skipped := 0
	for line, unread := range auditfile.Lines(r) {
		if unread == nil {
			return readHead(line.JSON).time, nil
		}
		if _, damaged := errors.AsType[*auditfile.LineError](unread); !damaged {
			return first, unread
		}
		if skipped++; skipped > maxDamaged {
			return first, fmt.Errorf("it begins with more than %d lines that are not records, so %w", maxDamaged, errForeign)
		}
		err = errForeign
	}
	return first, err
}

func unpacked(r io.Reader) (io.Reader, error) {
	const gzipMagic = "\x1f\x8b"
	buffered := bufio.NewReader(r)
	if start, _ := buffered.Peek(len(gzipMagic)); bytes.Equal(start, []byte(gzipMagic)) { // the next read repeats any error
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

// Close closes the files.
func (l *Log) Close() (err error) {
	for _, f := range l.files {
		err = errors.Join(err, f.Close())
	}
	return err
}
