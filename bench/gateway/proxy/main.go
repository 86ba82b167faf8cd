// Proxy forwards one unix socket to another, and checks nothing. It is the least that a socket proxy costs.
// It answers each line of its input once it listens, and ends with that input.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

// keptConnections is enough for every caller, so that the proxy never pays for a new one.
const keptConnections = 256

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: proxy SOCKET ENGINE_SOCKET")
	}
	listener, err := net.Listen("unix", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "docker"})
	proxy.Transport = &http.Transport{
		MaxIdleConnsPerHost: keptConnections,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", os.Args[2])
		},
	}
	go func() { log.Fatal(http.Serve(listener, proxy)) }()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println("listening")
	}
}
