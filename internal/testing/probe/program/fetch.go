package program

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// fetch speaks HTTP by hand, because net/http would double the probe's size and slow its start. It
// goes only through a proxy, so it never looks a name up.
func (p Process) fetch(url, path string) error {
	proxy, ok := strings.CutPrefix(p.getenv("http_proxy"), "http://")
	if !ok {
		return errors.New("no http_proxy is set")
	}
	conn, err := net.Dial("tcp", proxy)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.0\r\n\r\n", url); err != nil {
		return err
	}
	reply, err := io.ReadAll(conn)
	if err != nil {
		return err
	}
	head, body, _ := strings.Cut(string(reply), "\r\n\r\n")
	if status, _, _ := strings.Cut(head, "\r\n"); !strings.Contains(status, " 200 ") {
		return fmt.Errorf("%s: %s", status, strings.TrimSpace(body))
	}
	if path == "" {
		_, err = io.WriteString(p.Stdout, body)
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(path, []byte(body), 0o644), p.println("fetched", path))
}
