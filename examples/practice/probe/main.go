// Probe is the one program in the examples' image. It stands in for a service, a package manager, a
// test runner and git, so that the examples download nothing.
//
//	sleep              wait until the container is stopped
//	echo [WORD...]     print the words
//	interfaces         print the names of the network interfaces that are up
//	fetch URL [PATH]   get a URL through $http_proxy, and print it or save it
//	check FILE         test the formulas in */*.calc against FILE's expect lines
//	diff DIR           print the lines in which the working directory differs from DIR
//
// The argument --then joins commands, which run until one fails.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

var errTestsFailed = errors.New("the tests failed")

func main() {
	for rest := slices.Concat(os.Args[1:], []string{"--then"}); len(rest) > 0; {
		end := slices.Index(rest, "--then")
		if err := run(rest[:end]); err != nil {
			if !errors.Is(err, errTestsFailed) { // check has said so already
				fmt.Fprintln(os.Stderr, "probe:", err)
			}
			os.Exit(1)
		}
		rest = rest[end+1:]
	}
}

func run(words []string) error {
	word := func(i int) string {
		if i < len(words) {
			return words[i]
		}
		return ""
	}
	switch word(0) {
	case "sleep":
		stopped, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer release()
		<-stopped.Done()
		return nil
	case "echo":
		_, err := fmt.Println(strings.Join(words[1:], " "))
		return err
	case "interfaces":
		all, err := net.Interfaces()
		for _, nic := range all {
			if nic.Flags&net.FlagUp != 0 {
				fmt.Println(nic.Name)
			}
		}
		return err
	case "fetch":
		return fetch(word(1), word(2))
	case "check":
		return check(word(1))
	case "diff":
		return diff(word(1))
	}
	return fmt.Errorf("no command %q", word(0))
}

// fetch names its proxy outright, since Go's default skips the proxy for a loopback address.
func fetch(address, path string) error {
	proxy, err := url.Parse(os.Getenv("http_proxy"))
	if err != nil || proxy.Host == "" {
		return errors.New("no http_proxy is set")
	}
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{Proxy: http.ProxyURL(proxy)}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(body)))
	case path == "":
		_, err = os.Stdout.Write(body)
		return err
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, body, 0o644)); err != nil {
		return err
	}
	_, err = fmt.Println("fetched", path)
	return err
}
