package config

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/url"
	"strconv"

	"github.com/capdock/capdock/primitives/catalog"
)

// The defaults of the serve section.
const (
	defaultListen         = "127.0.0.1:7474"
	defaultMaxRequestSize = 4 << 20 // a large source file, or a patch
	defaultRate           = 200     // far above an agent's pace
	defaultMaxOperations  = 256
)

// Serve holds the settings of the HTTP server, with defaults filled in.
type Serve struct {
	// One of Listen, a host and port, and Socket, the path of a unix socket, is set.
	Listen, Socket string

	// TLS holds the server's certificate, or is nil.
	TLS *tls.Config

	// Origins are those that a browser's request may come from, as in https://example.com.
	Origins []string

	MaxRequestSize int64 // bytes
	Rate, Burst    int   // requests of one token: each second, and at once
	MaxOperations  int   // calls in progress

	// UsualRate says that neither Rate nor Burst is written.
	UsualRate bool
}

type serve struct {
	Listen         string        `yaml:"listen"`
	Socket         string        `yaml:"socket"`
	TLS            *keyPair      `yaml:"tls"`
	Origins        []string      `yaml:"origins"`
	MaxRequestSize *catalog.Size `yaml:"max_request_size"`
	Rate           *int          `yaml:"rate"`
	Burst          *int          `yaml:"burst"`
	MaxOperations  *int          `yaml:"max_operations"`
}

func (k *checker) serve(written serve) Serve {
	at := top("serve")
	s := Serve{
		Origins:        written.Origins,
		MaxRequestSize: int64(limit(k, at.Key("max_request_size"), written.MaxRequestSize, defaultMaxRequestSize)),
		Rate:           limit(k, at.Key("rate"), written.Rate, defaultRate),
		MaxOperations:  limit(k, at.Key("max_operations"), written.MaxOperations, defaultMaxOperations),
		UsualRate:      written.Rate == nil && written.Burst == nil,
	}
	s.Burst = limit(k, at.Key("burst"), written.Burst, max(s.Rate, 2*s.Rate))
	if written.TLS != nil {
		s.TLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: k.certificates(at.Key("tls"), *written.TLS)}
	}
	switch {
	case written.Socket == "":
		s.Listen = cmp.Or(written.Listen, defaultListen)
		_, port, _ := net.SplitHostPort(s.Listen)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			k.Addf(at.Key("listen"), "must be a host and a port, as in %s", defaultListen)
		}
	case written.Listen == "":
		s.Socket = k.output(at.Key("socket"), written.Socket)
	default:
		k.Addf(at.Key("socket"), "cannot be used beside listen; keep one of them")
	}
	for i, origin := range s.Origins {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host {
			k.Addf(at.Key("origins").Index(i), "must be a scheme and a host with no path, as in https://example.com")
		}
	}
	return s
}

func limit[T int | catalog.Size](k *checker, at place, written *T, usual T) T {
	if written == nil {
		return usual
	}
	if *written <= 0 {
		k.Addf(at, "must be more than zero; leave it out to get %d", usual)
	}
	return *written
}
