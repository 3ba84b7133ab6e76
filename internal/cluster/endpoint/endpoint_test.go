package endpoint

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/fault"
)

const token = "0123456789abcdef"

func service(health error) Service {
	return Service{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "inside") }),
		Ping:    func(context.Context) error { return health },
		Log:     slog.New(slog.DiscardHandler),
	}
}

func TestOnlyLoopbackDoesWithoutAToken(t *testing.T) {
	for config, want := range map[Config]string{
		{}:                             "",
		{Address: "127.0.0.1:80"}:      "",
		{Address: "[::1]:0"}:           "",
		{Address: "localhost:80"}:      "",
		{":80", token}:                 "",
		{Address: ":80"}:               "needs a token",
		{Address: "0.0.0.0:80"}:        "needs a token",
		{Address: "[::]:80"}:           "needs a token",
		{Address: "localhost.test:80"}: "needs a token",
		{":80", "hunter2"}:             "at least 16 characters",
		{Token: "hunter2"}:             "at least 16 characters",
		{Address: "8080"}:              "HOST:PORT",
		{Address: "127.0.0.1:70000"}:   "HOST:PORT",
		{Address: "http://[::1]:80"}:   "HOST:PORT",
	} {
		err := config.Check()
		if want == "" && err == nil {
			continue
		}
		if want == "" || !fault.IsInput(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q", config, err, want)
		}
	}
}

func TestWhoIsAnswered(t *testing.T) {
	for _, c := range []struct {
		name, token, method, url, authorization string
		want                                    int
	}{
		{"loopback", "", "GET", "http://127.0.0.1:7420/", "", 200},
		{"localhost", "", "HEAD", "http://LOCALHOST/", "", 200},
		{"IPv6", "", "GET", "http://[::1]:9000/", "", 200},
		{"another name", "", "GET", "http://rebound.test:7420/", "", 403},
		{"a name that starts well", "", "GET", "http://127.0.0.1.rebound.test/", "", 403},
		{"a change", "", "POST", "http://localhost/", "", 405},
		{"a change with the token", token, "DELETE", "http://localhost/", "Bearer " + token, 405},
		{"no token", token, "GET", "http://localhost/", "", 401},
		{"no token for metrics", token, "GET", "http://cluster.test/metrics", "", 401},
		{"a path below a health check", token, "GET", "http://cluster.test/healthz/../metrics", "", 401},
		{"a wrong token", token, "GET", "http://cluster.test/", "Bearer " + token[1:], 401},
		{"a bearer", token, "GET", "http://cluster.test/", "bearer " + token, 200},
		{"a password", token, "GET", "http://cluster.test/", "Basic bWU6MDEyMzQ1Njc4OWFiY2RlZg==", 200},
		{"an empty password", token, "GET", "http://cluster.test/", "Basic bWU6", 401},
	} {
		request, answer := httptest.NewRequest(c.method, c.url, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", c.authorization)
		newHandler(c.token, service(nil)).ServeHTTP(answer, request)
		if answer.Code != c.want || (answer.Body.String() == "inside") != (c.want == 200) {
			t.Errorf("%s: got %d %q, want %d", c.name, answer.Code, answer.Body, c.want)
		}
	}
}

func TestAnOutageFailsOnlyTheHealthCheck(t *testing.T) {
	outage := errors.New("private detail")
	for _, c := range []struct {
		path   string
		health error
		want   int
	}{{"/healthz", nil, 200}, {"/healthz", outage, 503}, {"/livez", outage, 200}} {
		answer := httptest.NewRecorder()
		newHandler(token, service(c.health)).ServeHTTP(answer, httptest.NewRequest("GET", c.path, nil))
		if answer.Code != c.want || strings.Contains(answer.Body.String(), "private") {
			t.Errorf("%s with %v: got %d %q, want %d", c.path, c.health, answer.Code, answer.Body, c.want)
		}
	}
}

func TestTwoServersShareTheDefaultButNotANamedAddress(t *testing.T) {
	var servers [2]*Server
	for i := range servers {
		var err error
		servers[i], err = Start(Config{}, service(nil))
		testserver.Must(t, err)
		defer servers[i].Close()
		answer, err := http.Get(servers[i].URL())
		testserver.Must(t, err)
		answer.Body.Close()
		if answer.StatusCode != 200 || !servers[i].address.IP.Equal(net.IPv4(127, 0, 0, 1)) {
			t.Errorf("%s answered %s", servers[i].URL(), answer.Status)
		}
	}
	if _, err := Start(Config{Address: servers[1].address.String()}, service(nil)); err == nil || !strings.Contains(err.Error(), "--listen") {
		t.Errorf("an address in use gave %v", err)
	}
}
