package cli

import (
	"cmp"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"handoff/internal/cluster"
	"handoff/internal/cluster/queue"
	"handoff/pipeline"
)

// connection is the flags that say where the store and the queue are.
type connection struct {
	store     string
	redis     string
	hasRedis  bool // whether the command uses a queue at all
	claimLife time.Duration
	stderr    console
}

// addStoreFlag is for a command that needs only the store.
func addStoreFlag(cmd *cobra.Command) *connection {
	c := &connection{stderr: console{cmd: cmd}}
	// The variables are not the flags' defaults, as --help would print them, passwords and all.
	cmd.Flags().StringVar(&c.store, "store", "", "a directory or s3://bucket/prefix (default $HANDOFF_STORE, or "+cluster.DefaultStore+")")
	return c
}

func addConnectionFlags(cmd *cobra.Command) *connection {
	c := addStoreFlag(cmd)
	c.hasRedis = true
	cmd.Flags().StringVar(&c.redis, "redis", "", "a redis:// or rediss:// URL (default $HANDOFF_REDIS, or a queue embedded in the commands that use the store)")
	return c
}

// addClaimFlag is for the commands that run a coordinator or a worker.
func (c *connection) addClaimFlag(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&c.claimLife, "claim-life", queue.DefaultClaimLife, "how long a worker may be silent before its jobs move elsewhere")
}

func (c *connection) options() cluster.Options {
	options := cluster.Options{
		Store: cmp.Or(c.store, os.Getenv("HANDOFF_STORE")), Log: c.stderr.logger(slog.LevelInfo), ClaimLife: c.claimLife,
	}
	if c.hasRedis {
		options.Redis = cmp.Or(c.redis, os.Getenv("HANDOFF_REDIS"))
	}
	return options
}

// connect returns a client, which the caller must Close.
func (c *connection) connect(cmd *cobra.Command) (*pipeline.Client, error) {
	return pipeline.Connect(cmd.Context(), pipeline.Options(c.options()))
}

// withClient turns run into a command's RunE.
func (c *connection) withClient(run func(*cobra.Command, *pipeline.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := c.connect(cmd)
		if err != nil {
			return err
		}
		defer client.Close()
		return run(cmd, client, args)
	}
}

// withCluster is withClient for a command that needs more than the public API.
func (c *connection) withCluster(run func(*cobra.Command, *cluster.Cluster, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		opened, err := cluster.Open(cmd.Context(), c.options())
		if err != nil {
			return err
		}
		defer opened.Close()
		return run(cmd, opened, args)
	}
}
