package config

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/strictyaml"
	"github.com/capdock/capdock/primitives"
)

type node struct {
	Host string `yaml:"host" short:"true"`
	TLS  *struct {
		CA      string `yaml:"ca"`
		keyPair `yaml:",inline"`
	} `yaml:"tls"`
}

// A keyPair names the PEM files of a certificate and its key.
type keyPair struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

func (k *checker) nodes(written map[string]node) map[string]primitives.Node {
	if len(written) == 0 {
		k.Addf(top("nodes"), "name at least one Docker engine, as in {local: unix:///var/run/docker.sock}")
	}
	nodes := map[string]primitives.Node{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		n, at := written[name], top("nodes").Entry("node", name)
		if !names.Valid(name) {
			k.Addf(at, "a name has %s", names.Rule)
		}
		checked := primitives.Node{Host: n.Host}
		if socket, ok := strings.CutPrefix(n.Host, "unix://./"); ok {
			checked.Host = "unix://" + filepath.Join(k.dir, socket)
		}
		if n.TLS != nil {
			checked.TLS = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: k.authorities(at.Key("tls").Key("ca"), n.TLS.CA)}
			if n.TLS.keyPair != (keyPair{}) {
				checked.TLS.Certificates = k.certificates(at.Key("tls"), n.TLS.keyPair)
			}
		}
		if err := checked.Validate(); err != nil {
			k.Addf(at.Key("host"), "%v", err)
		}
		nodes[name] = checked
	}
	return nodes
}

// authorities returns nil, which means the system's, if no file is named.
func (k *checker) authorities(at place, file string) *x509.CertPool {
	if file == "" {
		return nil
	}
	pool := x509.NewCertPool()
	if data, ok := k.readPEM(at, file); ok && !pool.AppendCertsFromPEM(data) {
		k.Addf(at, "%s holds no PEM certificate", strictyaml.Quote(file))
	}
	return pool
}

func (k *checker) certificates(at place, files keyPair) []tls.Certificate {
	cert, hasCert := k.readPEM(at.Key("cert"), files.Cert)
	key, hasKey := k.readPEM(at.Key("key"), files.Key)
	if !hasCert || !hasKey {
		return nil
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		k.Addf(at, "%v", err)
	}
	return []tls.Certificate{pair}
}

func (k *checker) readPEM(at place, file string) ([]byte, bool) {
	data, ok := k.read(at, file)
	return []byte(Trim(data)), ok
}
