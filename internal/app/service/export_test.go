package service

import "net/http"

// HandlerAt returns what answers on a gateway's socket now. A test keeps it to play a request that a reload overtakes.
func (s *Service) HandlerAt(socket string) http.Handler {
	s.entries.mu.Lock()
	defer s.entries.mu.Unlock()
	return s.entries.byPath[socket].server.Handler
}
