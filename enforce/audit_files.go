package enforce

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
)

const (
	// minDigestKey is too long to be guessed, in bytes.
	minDigestKey = 16

	// maxRecordedFiles bounds the files in one record, in bytes. Some 20,000 fit, and the record
	// stays within what an audit file takes.
	maxRecordedFiles = 4 << 20

	// recordFileSize is what a [RecordFile] takes in JSON, besides its path.
	recordFileSize = 128
)

// A RecordFile is a file as a change left it.
type RecordFile struct {
	Path    string `json:"path"`
	Deleted bool   `json:"deleted,omitzero"`

	// Size and Digest are those of a regular file's content. See [FileDigest].
	Size   int64  `json:"size"`
	Digest string `json:"digest,omitzero"`
}

// FileDigest returns the digest that audit records give a file whose SHA-256, in lower-case hex, is sum.
// It is an HMAC of that text under [Config.DigestKey]. With the plain hash, anyone who read the log could
// try passwords until one gave the hash of the file that holds it.
func FileDigest(key []byte, sum string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(sum))
	return "hmac-sha256:" + hex.EncodeToString(mac.Sum(nil))
}

func digestKeyOf(given []byte) ([]byte, error) {
	switch {
	case given == nil:
		return []byte(rand.Text()), nil
	case len(given) < minDigestKey:
		return nil, fmt.Errorf("enforce: DigestKey must have %d random bytes or more", minDigestKey)
	}
	return slices.Clone(given), nil
}

// changedFiles collects the files of a call's outcome record.
type changedFiles struct {
	mu      sync.Mutex
	listed  []RecordFile
	size    int
	omitted int
}

func (c *changedFiles) add(file RecordFile) {
	// JSON spells some bytes with six, and a container can choose its files' names.
	quoted, _ := json.Marshal(file.Path) // a string always encodes
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.size += recordFileSize + len(quoted) - len(`""`); c.size > maxRecordedFiles {
		c.omitted++
		return
	}
	c.listed = append(c.listed, file)
}

// addTo lists the files by path. Of several changes to one path, the last counts.
func (c *changedFiles) addTo(record *Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	files := slices.Clone(c.listed)
	slices.Reverse(files)
	slices.SortStableFunc(files, func(a, b RecordFile) int { return cmp.Compare(a.Path, b.Path) })
	record.Files = slices.CompactFunc(files, func(a, b RecordFile) bool { return a.Path == b.Path })
	record.MoreFiles = c.omitted
}

// Wrote notes for the outcome's record what a path now holds. sum is the content's SHA-256 in hex, or
// empty if there is none, as for a folder.
func (in permitInternals) Wrote(path string, size int64, sum string) {
	if in.p.e.audit == nil {
		return
	}
	file := RecordFile{Path: path, Size: size}
	if sum != "" {
		file.Digest = FileDigest(in.p.e.digestKey(), sum)
	}
	in.p.files.add(file)
}

// Deleted notes for the outcome's record that a path now holds nothing.
func (in permitInternals) Deleted(path string) {
	if in.p.e.audit != nil {
		in.p.files.add(RecordFile{Path: path, Deleted: true})
	}
}
