package endpoint

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// pingTimeout is below the timeouts of the probes in deploy/, so that they get an answer.
const pingTimeout = 3 * time.Second

func newHandler(token string, service Service) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		setHeaders(w.Header())
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "nothing can be changed here", http.StatusMethodNotAllowed)
		case token == "" && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			// A web page can point its own name at 127.0.0.1, and would then be allowed to read the answers.
			http.Error(w, "without "+TokenVariable+", only localhost and loopback addresses are served", http.StatusForbidden)
		case r.URL.Path == "/livez":
			fmt.Fprintln(w, "ok")
		case r.URL.Path == "/healthz":
			serveHealth(w, r, service.Ping)
		case token != "" && !bears(r, token):
			w.Header().Set("WWW-Authenticate", `Basic realm="Handoff", charset="UTF-8"`)
			http.Error(w, "give the token as the password, with any user name, or as a bearer token", http.StatusUnauthorized)
		default:
			service.Handler.ServeHTTP(w, r)
		}
	})
}

// setHeaders allows a response nothing. A page that needs more replaces the policy.
func setHeaders(h http.Header) {
	h.Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store")
}

// bears reports whether a request has the token. Browsers send it as a password, which, unlike a
// cookie, does not also go to the host's other ports.
func bears(r *http.Request, token string) bool {
	_, given, _ := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = rest
	}
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token)) // so that lengths do not show either
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// serveHealth gives no reason, as it asks for no token. The process logs its outages.
func serveHealth(w http.ResponseWriter, r *http.Request, ping func(context.Context) error) {
	ctx, cancel := context.WithTimeout(r.Context(), pingTimeout)
	defer cancel()
	if ping(ctx) != nil {
		http.Error(w, "the store or the queue does not answer", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
