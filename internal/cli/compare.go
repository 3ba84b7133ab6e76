package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"handoff/internal/cli/compare"
	"handoff/internal/deferral/logged"
	"handoff/pipeline"
)

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare (--log FILE --models NAMES | --labels FILE PREDICTIONS...) --out DIR",
		Short: "Evaluate a cascade of your own models from a log or their predictions, with no config",
		Long: "Evaluate a cascade of your own models, cheapest first.\n\n" +
			"A log is a Parquet, JSON Lines or CSV file with a row for each request. A model's columns are NAME.ROLE or NAME_ROLE,\n" +
			"and the roles are " + strings.Join(logged.RoleNames(), ", ") + ".\n\n" +
			"Predictions are an array or a table for each model: probabilities, logits, or answers with a confidence. The last may hold\n" +
			"plain answers. FILE.npz:NAME picks one array of several.",
		Example: "  handoff compare --log calls.jsonl --models mini,big --target min_accuracy=0.9 --out results\n" +
			"  handoff compare --labels labels.npy small.npy large.npy --costs 1,20 --target min_accuracy=0.95 --out results",
		Args: cobra.ArbitraryArgs,
	}
	var r compare.Request
	f := cmd.Flags()
	f.StringVar(&r.Log.Path, "log", "", "a `file` with a row for each request, and columns for each model")
	f.StringVar(&r.Log.TestPath, "test-log", "", "a `file` of test rows; every row of --log is then for fitting and calibrating")
	f.StringSliceVar(&r.Log.Models, "models", nil, "the `names` of the log's models, cheapest first")
	f.StringArrayVar(&r.Log.Columns, "column", nil, "give a column of the log its role, as `NAME.ROLE=COLUMN`; may be repeated")
	f.StringVar(&r.Log.ID, "id-column", "", "the log's `column` of IDs (default: id, if there is one)")
	f.StringVar(&r.Log.Text, "text-column", "", "the log's `column` of prompts, for input-router")
	f.StringSliceVar(&r.Log.Features, "feature-column", nil, "the log's `columns` of numbers or embeddings, for input-router")
	f.StringVar(&r.Log.Group, "group-column", "", "the log's `column` of groups, for results by group")
	f.StringVar(&r.Log.LabelFrom, "label-from", "", "take this `model`'s answers for the truth, in a log without labels")
	f.BoolVar(&r.Log.SkipIncomplete, "skip-incomplete", false, "evaluate the complete rows of a log in which many lack a model, though that is biased")
	f.StringVar(&r.Labels, "labels", "", "the true labels: a `file` with an array or a table")
	f.StringSliceVar(&r.LabelColumn, "label-column", nil, "the labels' `column` in a table; one for each task (default: the only one, or label)")
	f.StringSliceVar(&r.Classes, "classes", nil, "the classes' `names`, in the order of the predictions' columns")
	f.StringVar(&r.As, "as", "", "what the files hold: probabilities, logits or confidences (default: told from each file's values)")
	holdout := f.Float64("holdout", 0, "the `fraction` of rows on which rules are fitted (default 0.5, or all of --log with --test-log); with 0 no rule is")
	f.Float64Var(&r.Calibration, "calibration", 0, "the `fraction` of rows kept for the targets (default 0.2 if there are any)")
	f.StringSliceVar(&r.Rules, "rules", nil, "the `rules` to compare (default: the usual ones, and for a log all that can run)")
	f.Float64SliceVar(&r.Costs, "costs", nil, "each model's cost for one input, as `1,20`")
	f.StringSliceVar(&r.Targets, "target", nil, "choose a threshold for a `target`: max_deferral=0.2, min_accuracy=0.95, max_cost=12 or cost=0.05; may be repeated")
	f.StringSliceVar(&r.Names, "names", nil, "the models' `names` (default: their files')")
	f.StringVar(&r.Name, "name", compare.Name, "the sweep's `name`")
	flags := addRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if r.Files = files; f.Changed("holdout") {
			r.Holdout = holdout
		}
		return r.Blame(runComparison(cmd, flags, r))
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
