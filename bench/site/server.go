package site

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
)

// maxClients is how many clients can each keep a connection.
const maxClients = 256

// A Server is a `capdock serve` on loopback, in a process of its own.
type Server struct {
	url  string
	pid  int
	http http.Client
}

// Serve starts a server, for as long as the site lasts.
func (s *Site) Serve(config string) (*Server, error) {
	cmd := s.Command("./capdock", "serve", "--config", config, "--listen", "127.0.0.1:0")
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	server := &Server{pid: cmd.Process.Pid, http: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxClients}}}
	s.undo = append(s.undo, func() error {
		server.http.CloseIdleConnections()
		return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())
	})
	var said strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); fmt.Fprintln(&said, lines.Text()) {
		if address := regexp.MustCompile(`address=(127\S+)`).FindStringSubmatch(lines.Text()); address != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }() // a full pipe would stop the server
			server.url = "http://" + address[1]
			return server, nil
		}
	}
	return nil, fmt.Errorf("the server did not start: %s", &said)
}

// Call calls a tool, and returns the whole answer unless that is an error.
func (s *Server) Call(token Token, tool string, arguments map[string]any) (string, error) {
	return s.post(token, "tools/call", map[string]any{"name": tool, "arguments": arguments})
}

// Tools returns the token's list of tools.
func (s *Server) Tools(token Token) (string, error) {
	return s.post(token, "tools/list", map[string]any{})
}

// Metrics returns the server's metrics.
func (s *Server) Metrics() (string, error) { return read(s.http.Get(s.url + "/metrics")) }

func (s *Server) post(token Token, method string, params map[string]any) (string, error) {
	body, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	if err != nil {
		return "", err
	}
	request, err := http.NewRequest(http.MethodPost, s.url+"/mcp", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token.Encode()}, "Content-Type": {"application/json"}}
	answer, err := read(s.http.Do(request))
	if err == nil && (!strings.Contains(answer, `"id":1,"result":`) || strings.Contains(answer, `"isError":true`)) {
		err = fmt.Errorf("%s: %.1000s", method, answer)
	}
	return answer, err
}

func read(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var body strings.Builder
	_, err = io.Copy(&body, response.Body)
	return body.String(), err
}
