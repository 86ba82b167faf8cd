package auditfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/enforce"
)

const (
	// lockTimeout turns a process that froze while it held the lock into a denial, and not a hang.
	lockTimeout = 5 * time.Second

	lockPause = 200 * time.Microsecond
)

// A File is an audit log that any number of goroutines and processes may append to. It holds no
// descriptor between writes, so it needs no closing. If the file is moved away, the next record
// starts a new one, with a chain of its own.
type File struct {
	path string
	turn chan struct{} // held by the caller who is writing for all who wait

	failing atomic.Bool // the last write failed

	mu      sync.Mutex
	waiting []*entry
}

type entry struct {
	record []byte
	stored chan error
}

// Open checks that records can be appended at path, and reads only the file's last line. It creates a
// missing file with mode 0600.
func Open(path string) (*File, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("audit file: %w", err)
	}
	f := &File{path: absolute, turn: make(chan struct{}, 1)}
	if _, err := f.store(nil); err != nil {
		return nil, fmt.Errorf("%s: %w", absolute, anonymous(err))
	}
	return f, nil
}

// Append is an [enforce.Audit]. It returns nil once the record is on disk. Callers who arrive
// together share one flush. It writes even for a call that has been given up, so it ignores the context.
// Its errors do not name the path, since they reach the caller who is denied.
func (f *File) Append(_ context.Context, record enforce.Record) error {
	encoded, err := encode(record)
	if err != nil {
		return fmt.Errorf("audit file: %w", err)
	}
	e := &entry{record: encoded, stored: make(chan error, 1)}
	f.mu.Lock()
	f.waiting = append(f.waiting, e)
	f.mu.Unlock()
	select {
	case err := <-e.stored:
		return err
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	}
	if len(e.stored) == 0 {
		f.storeWaiting()
	}
	return <-e.stored
}

func (f *File) storeWaiting() {
	f.mu.Lock()
	batch := f.waiting
	f.waiting = nil
	f.mu.Unlock()
	// A disk that fills may take only some, and each caller is told the truth about their own.
	stored, err := f.store(batch)
	f.failing.Store(err != nil)
	for _, e := range batch[:stored] {
		e.stored <- nil
	}
	for _, e := range batch[stored:] {
		e.stored <- anonymous(err)
	}
}

// store returns how many of the entries are on disk.
func (f *File) store(batch []*entry) (stored int, err error) {
	file, err := os.OpenFile(f.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	stored, err = write(file, batch)
	if stored > 0 {
		// The lock is free by now, so other processes can write while this one waits for the disk.
		if failure := file.Sync(); failure != nil {
			stored, err = 0, failure
		}
	}
	return stored, err
}

// write returns how many of the entries it wrote whole.
func write(file *os.File, batch []*entry) (written int, err error) {
	if err := lock(file); err != nil {
		return 0, err
	}
	// Closing alone would leave the lock with any child that is being forked just now.
	defer unlock(file)
	info, err := file.Stat()
	switch {
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular():
		return 0, errors.New("it is not a regular file; for a stream, use enforce.JSONAudit")
	case info.Size() == 0:
		if err := syncFolder(filepath.Dir(file.Name())); err != nil {
			return 0, err
		}
	}
	head, torn, err := readTail(file, info.Size())
	if err != nil || len(batch) == 0 {
		return 0, err
	}
	if len(torn) > 0 {
		var mark []byte
		if first := int64(len(torn)) == info.Size(); len(content(torn, first)) > 0 {
			mark = tornMark(head)
			head = hashOf(content(append(torn, mark...), first))
		}
		if _, err := file.Write(append(mark, '\n')); err != nil {
			return 0, err
		}
	}
	for i, e := range batch {
		line := chain(head, e.record)
		if _, err := file.Write(append(line, '\n')); err != nil {
			return i, err
		}
		head = hashOf(line)
	}
	return len(batch), nil
}

func lock(file *os.File) error {
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); time.Sleep(lockPause) {
		if locked, err := tryLock(file); locked || err != nil {
			return err
		}
	}
	return fmt.Errorf("another process has kept it locked for %v", lockTimeout)
}
