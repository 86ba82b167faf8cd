package gateway

import (
	"io"
	"net/http"
)

// apiVersion is what the gateway offers. It takes requests of any version, since it reads them all alike.
const apiVersion = "1.44"

func setVersionHeaders(header http.Header) {
	header.Set("Api-Version", apiVersion)
	header.Set("Docker-Experimental", "false")
	header.Set("Ostype", "linux")
}

// ping needs no token and asks no engine. Clients hide its failure, and go on with a wrong version.
func (x *exchange) ping() error {
	x.w.Header().Set("Cache-Control", "no-cache, no-store, must-revalidate")
	x.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(x.w, "OK") // a client that has left needs no answer
	return nil
}
