package capability

import (
	"context"
	"crypto"
	"fmt"
	"io"
	"os"
	"strings"
)

// maxTokenFile leaves room for any white space around the longest token.
const maxTokenFile = 2 * MaxTokenLen

// A Source gives a token that is good now, each time it is asked. It lets a job outlast its tokens:
// primitives.Fleet.ClientFrom asks it again before each one expires.
//
// Any function will do, such as one that calls [Mint] or asks the issuer's service. It must be safe
// for concurrent use, and return when ctx ends.
type Source func(ctx context.Context) (Token, error)

// Source returns a source that always gives t. It is of use with [Source.Present].
func (t Token) Source() Source {
	return func(context.Context) (Token, error) { return t, nil }
}

// FileSource returns a source that reads a file each time it is asked. The file holds one encoded token,
// with any white space around it. To renew the token, write a new file and rename it over the old one.
func FileSource(path string) Source {
	return func(context.Context) (Token, error) {
		file, err := os.Open(path)
		if err != nil {
			return Token{}, fmt.Errorf("token file: %w", err)
		}
		defer file.Close()
		data, err := io.ReadAll(io.LimitReader(file, maxTokenFile+1))
		if err != nil {
			return Token{}, fmt.Errorf("token file: %w", err)
		}
		if len(data) > maxTokenFile {
			return Token{}, fmt.Errorf("token file %s: more than %d bytes, which is too much for a token", path, maxTokenFile)
		}
		token, err := Parse(strings.TrimSpace(strings.TrimPrefix(string(data), byteOrderMark)))
		if err == nil {
			_, err = token.Contents()
		}
		if err != nil {
			return Token{}, fmt.Errorf("token file %s must hold one token, as UTF-8 text: %w", path, err)
		}
		return token, nil
	}
}

// Present returns a source of presentations. Each time it is asked, it takes a holder-bound token
// from s and calls [Token.Present] on it.
func (s Source) Present(holder crypto.Signer, node string, spec Spec) Source {
	return func(ctx context.Context) (Token, error) {
		token, err := s(ctx)
		if err != nil {
			return Token{}, err
		}
		return token.Present(holder, node, spec)
	}
}
