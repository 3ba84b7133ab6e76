package cli

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"handoff/internal/cluster"
	"handoff/internal/cluster/dashboard"
	"handoff/internal/cluster/endpoint"
	"handoff/workers"
)

const listenOff = "off"

// listenFlag is the value of --listen. It is checked as it is parsed, before anything is submitted.
type listenFlag struct{ address string }

func addDashboardFlag(cmd *cobra.Command) *listenFlag {
	f := &listenFlag{}
	cmd.Flags().Var(f, "listen", "HOST:PORT for the dashboard, /metrics and /healthz, or "+listenOff+
		"; beyond loopback it needs $"+endpoint.TokenVariable+" (default "+endpoint.DefaultAddress+", or a free port)")
	return f
}

func addMetricsFlag(cmd *cobra.Command) *listenFlag {
	f := &listenFlag{address: listenOff}
	cmd.Flags().Var(f, "listen", "HOST:PORT for /metrics and /healthz; beyond loopback it needs $"+endpoint.TokenVariable)
	return f
}

func (f *listenFlag) String() string { return f.address }

func (f *listenFlag) Type() string { return "address" }

func (f *listenFlag) Set(address string) error {
	if f.address = address; address == listenOff {
		return nil
	}
	return f.config().Check()
}

func (f *listenFlag) config() endpoint.Config {
	return endpoint.Config{Address: f.address, Token: os.Getenv(endpoint.TokenVariable)}
}

// serve starts a service unless the flag is off, and says under a name where one of its paths is.
func (f *listenFlag) serve(conn *connection, service endpoint.Service, name, path string) (stop func(), err error) {
	if f.address == listenOff {
		return func() {}, nil
	}
	service.Log = conn.stderr.logger(slog.LevelWarn)
	server, err := endpoint.Start(f.config(), service)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(&conn.stderr, "%s: %s%s\n", name, server.URL(), path)
	return server.Close, nil
}

func (f *listenFlag) serveWorker(conn *connection, worker *workers.Worker) (stop func(), err error) {
	return f.serve(conn, endpoint.Service{Handler: worker.Metrics(), Ping: worker.Ping}, "metrics", "/metrics")
}

// serveDashboard is for a coordinator.
func (f *listenFlag) serveDashboard(cmd *cobra.Command, conn *connection, c *cluster.Cluster) (stop func(), err error) {
	// Until its store exists, a cluster cannot be used from several goroutines.
	if _, err := c.Serve(cmd.Context()); err != nil {
		return nil, err
	}
	return f.serve(conn, dashboardOf(c), "dashboard", "/")
}

func dashboardOf(c *cluster.Cluster) endpoint.Service {
	return endpoint.Service{Handler: dashboard.New(c), Ping: c.Ping}
}
