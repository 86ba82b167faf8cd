package wire

import (
	"encoding/binary"
	"fmt"
)

// A Message is anything that travels in a frame. Its one method names its fields in order and
// serves both directions, so that the encoder and the decoder cannot drift apart. JSON would
// mangle file names that are not UTF-8, and gob is not built for a hostile peer.
type Message interface{ fields(c *codec) }

type codec struct {
	buf      []byte
	decoding bool
	bad      bool
}

// Encode appends m to buf.
func Encode(buf []byte, m Message) []byte {
	c := codec{buf: buf}
	m.fields(&c)
	return c.buf
}

// Decode fills m from the whole of buf. Byte slices in m point into buf.
func Decode(buf []byte, m Message) error {
	c := codec{buf: buf, decoding: true}
	m.fields(&c)
	if c.bad || len(c.buf) > 0 {
		return fmt.Errorf("%w: malformed %T", ErrProtocol, m)
	}
	return nil
}

func number[T ~int | ~int64 | ~uint8 | ~uint32](c *codec, v *T) {
	if !c.decoding {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
		return
	}
	n, size := binary.Varint(c.buf)
	if size <= 0 || int64(T(n)) != n {
		c.bad = true
		return
	}
	*v, c.buf = T(n), c.buf[size:]
}

func flag(c *codec, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	number(c, &n)
	if c.decoding {
		*v = n != 0
	}
}

// length carries a count of things that each take at least a byte, so a count cannot ask for
// more than the frame holds.
func length(c *codec, n int) int {
	number(c, &n)
	if c.decoding && (c.bad || n < 0 || n > len(c.buf)) {
		c.bad = true
		return 0
	}
	return n
}

func text[T ~string | ~[]byte](c *codec, v *T) {
	n := length(c, len(*v))
	if c.decoding {
		*v, c.buf = T(c.buf[:n:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *v...)
	}
}

func list[T any](c *codec, v *[]T, each func(*codec, *T)) {
	n := length(c, len(*v))
	for i := 0; i < n && !c.bad; i++ {
		if c.decoding {
			var zero T
			*v = append(*v, zero)
		}
		each(c, &(*v)[i])
	}
}

// Raw is a payload of plain bytes. It is only ever encoded: a receiver has the payload already.
type Raw []byte

func (r Raw) fields(c *codec) { c.buf = append(c.buf, r...) }
