// Package endpoint is the HTTP port of a coordinator or a worker: where it listens, whom it
// answers, and its health checks.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"handoff/internal/fault"
)

const (
	// TokenVariable holds the token. There is no flag for it, as other users can read a command line.
	TokenVariable = "HANDOFF_TOKEN"
	// DefaultAddress is where a dashboard is served if nothing says otherwise.
	DefaultAddress = "127.0.0.1:7420"

	shortestToken = 16
	closeTime     = time.Second
)

// Config says where to listen, and for whom.
type Config struct {
	// Address is HOST:PORT. Empty means DefaultAddress, or any port on loopback if that one is taken.
	Address string
	// Token, if set, is asked of every request but the health checks. Only loopback can do without.
	Token string
}

// Check refuses a malformed address, and one that other machines could use without a token.
func (c Config) Check() error {
	if c.Token != "" && len(c.Token) < shortestToken {
		return fault.Inputf("%s needs at least %d characters; 'openssl rand -hex 16' makes a good one", TokenVariable, shortestToken)
	}
	if c.Address == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(c.Address)
	if _, notNumber := strconv.ParseUint(port, 10, 16); err != nil || notNumber != nil {
		return fault.Inputf("an address has the form HOST:PORT, such as %s", DefaultAddress)
	}
	if c.Token == "" && !isLoopback(host) {
		return fault.Inputf("other machines can reach %s, so it needs a token: set %s, or listen on 127.0.0.1:%s",
			c.Address, TokenVariable, port)
	}
	return nil
}

// isLoopback resolves no names: whoever owns one decides where it points.
func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func (c Config) listen() (net.Listener, error) {
	if c.Address != "" {
		return net.Listen("tcp", c.Address)
	}
	if listener, err := net.Listen("tcp", DefaultAddress); err == nil {
		return listener, nil
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

// Service is what an endpoint serves.
type Service struct {
	Handler http.Handler                // every path but /healthz and /livez
	Ping    func(context.Context) error // nil while the store and the queue answer
	Log     *slog.Logger
}

// Server is a running endpoint.
type Server struct {
	server  *http.Server
	address *net.TCPAddr
}

// Start listens, and serves in the background until Close.
func Start(config Config, service Service) (*Server, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	listener, err := config.listen()
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	s := &Server{address: listener.Addr().(*net.TCPAddr), server: &http.Server{
		Handler:           newHandler(config.Token, service),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(service.Log.Handler(), slog.LevelWarn),
	}}
	go func() {
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			service.Log.Error("no longer listening", "address", s.address, "error", err)
		}
	}()
	return s, nil
}

// URL returns where a browser on this machine finds the server.
func (s *Server) URL() string {
	if s.address.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d", s.address.Port)
	}
	return "http://" + s.address.String()
}

// Close gives the requests under way a moment to finish, and then cuts them off.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		_ = s.server.Close() // it only repeats the listener's error
	}
}
