package jws

import (
	"crypto/rand"
	"errors"
	"math"
	"time"
)

const (
	minNonceLen = 16
	maxNonceLen = 64

	// maxDate is the end of the year 9999, the last that times are written in.
	maxDate = 253402300799
)

// Validity holds the claims that links and approvals share.
type Validity struct {
	Nonce     string `json:"jti"`
	NotBefore Date   `json:"nbf"`
	Expires   Date   `json:"exp"`
}

// NewValidity returns the claims for a span of time, with a fresh nonce.
func NewValidity(notBefore, expires time.Time) Validity {
	return Validity{Nonce: rand.Text(), NotBefore: dateOf(notBefore), Expires: dateOf(expires)}
}

// Check reports a claim that is missing or makes no sense.
func (v Validity) Check() error {
	switch {
	case len(v.Nonce) < minNonceLen || len(v.Nonce) > maxNonceLen:
		return errors.New("jti must be 16 to 64 random characters")
	case v.Expires <= 0 || v.Expires > maxDate:
		return errors.New("exp is missing or out of range")
	case v.NotBefore <= 0 || v.NotBefore > maxDate:
		return errors.New("nbf is missing or out of range")
	case !v.Expires.Time().After(v.NotBefore.Time()):
		return errors.New("exp is not after nbf")
	}
	return nil
}

// A Date is a number of seconds since 1970, exact to the millisecond.
type Date float64

func dateOf(t time.Time) Date { return Date(t.UnixMilli()) / 1000 }

// Time returns d in UTC.
func (d Date) Time() time.Time { return time.UnixMilli(int64(math.Round(float64(d) * 1000))).UTC() }
