package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"handoff/internal/cluster"
)

func coordinatorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "coordinator",
		Short: "Advance every sweep of a store, and serve the dashboard",
		Long:  "Advance every sweep of a store. A coordinator keeps no state: kill it, or run two, and nothing changes.",
		Args:  cobra.NoArgs,
	}
	conn, listen := addConnectionFlags(cmd), addDashboardFlag(cmd)
	conn.addClaimFlag(cmd)
	conn.stderr.service = true
	cmd.RunE = conn.withCluster(func(cmd *cobra.Command, c *cluster.Cluster, _ []string) error {
		stop, err := listen.serveDashboard(cmd, conn, c)
		if err != nil {
			return err
		}
		defer stop()
		conn.stderr.logger(slog.LevelInfo).Info("coordinating", "store", c.Ledger().Location())
		if err := c.Coordinate(cmd.Context(), nil); cmd.Context().Err() == nil {
			return err
		}
		return nil
	})
	return cmd
}
