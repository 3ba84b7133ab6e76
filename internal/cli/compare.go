package cli

import (
	"github.com/spf13/cobra"

	"handoff/internal/cli/compare"
	"handoff/pipeline"
)

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare --labels FILE PREDICTIONS... --out DIR",
		Short: "Evaluate a cascade of your own models from their predictions, with no config",
		Long: "Evaluate a cascade of your own models from their predictions, cheapest first. Each is a .npy, .npz or CSV file\n" +
			"of probabilities or logits, rows x classes, in the row order of the labels. The last may hold plain answers.\n" +
			"FILE.npz:NAME picks one array of several.",
		Example: "  handoff compare --labels labels.npy small.npy large.npy --costs 1,20 --target min_accuracy=0.95 --out results",
		Args:    cobra.ArbitraryArgs,
	}
	var r compare.Request
	f := cmd.Flags()
	f.StringVar(&r.Labels, "labels", "", "the true labels: a .npy, .npz or CSV `file`")
	f.StringSliceVar(&r.LabelColumn, "label-column", nil, "the labels' `column` in a CSV file; one for each task (default: the only one, or label)")
	f.StringSliceVar(&r.Classes, "classes", nil, "the classes' `names`, in the order of the predictions' columns")
	f.StringVar(&r.As, "as", "", "what all files hold: probabilities or logits (default: told from each file's values)")
	f.Float64Var(&r.Holdout, "holdout", 0.5, "the `fraction` of rows on which rules are trained; with 0 only untrained rules run")
	f.Float64Var(&r.Calibration, "calibration", 0, "the `fraction` of rows kept for the targets (default 0.2 if there are any)")
	f.StringSliceVar(&r.Rules, "rules", nil, "the `rules` to compare (default: all)")
	f.Float64SliceVar(&r.Costs, "costs", nil, "each model's cost for one input, as `1,20`")
	f.StringSliceVar(&r.Targets, "target", nil, "choose a threshold for a `target`: max_deferral=0.2, min_accuracy=0.95 or cost=0.05; may be repeated")
	f.StringSliceVar(&r.Names, "names", nil, "the models' `names` (default: their files')")
	f.StringVar(&r.Name, "name", compare.Name, "the sweep's `name`")
	flags := addRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		r.Files = files
		return compare.Reword(runComparison(cmd, flags, r))
	}
	return cmd
}

func runComparison(cmd *cobra.Command, flags runFlags, r compare.Request) error {
	text, err := r.Config()
	if err != nil {
		return err
	}
	config, err := pipeline.Parse(compare.Name, text, flags.overrides...)
	if err != nil {
		return err
	}
	client, err := flags.conn.connect(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	return flags.run(cmd, client, config)
}
