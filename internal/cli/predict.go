package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
	"handoff/internal/nn/cpu"
	"handoff/internal/pipeline/yamltree"
	"handoff/internal/results/bundle"
)

func predictCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict BUNDLE INPUT...",
		Short: "Apply an exported bundle: answer each input, or say whom to ask",
		Long: "Print each input's answer, the stage that gave it or must be asked, and its deferral score, as CSV.\n" +
			"An INPUT is an image, a folder of images, a .npy or .npz array, a table, or a .txt file with a text on each line;\n" +
			"- is standard input. For a logged model it is a log, and for an imported one a file of its probabilities or logits.",
		Example: "  handoff predict cascade.zip calls.jsonl > decisions.csv",
		Args:    cobra.MinimumNArgs(2),
	}
	options := bundle.Options{
		Backend: cpu.Backend{},
		Note:    func(note string) { fmt.Fprintln(cmd.ErrOrStderr(), printable(note)) },
		Warn:    func(warning string) { printWarnings(cmd.ErrOrStderr(), warning) },
	}
	asJSON := cmd.Flags().Bool("json", false, "print a line of JSON for each decision")
	cmd.Flags().StringVar(&options.Stage, "stage", "", "the `stage` at which the inputs enter, for those that were deferred to it (default: the policy's first)")
	cmd.Flags().StringVar(&options.IDColumn, "id-column", "", "the `column` of a table to pass through as id (default: the sweep's, or id)")
	cmd.Flags().BoolVar(&options.Single, "single", false, "decide each input by itself, so that the experts' capacities hold only on average")
	cmd.Flags().StringVar(&options.Answers, "answers", "", "a `file` of the expert's answers, one for each decision, which the rule combine joins with the model's")
	as := cmd.Flags().String("as", "", "what files of predictions hold: probabilities, logits or confidences (default: as in the sweep)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kinds := []string{string(imported.Probabilities), string(imported.Logits), string(imported.Confidences)}
		if options.As = imported.Kind(*as); *as != "" && !slices.Contains(kinds, *as) {
			return fault.Inputf("--as: %s", yamltree.Unknown("kind", *as, kinds))
		}
		b, err := bundle.Open(args[0])
		if err != nil {
			return err
		}
		printWarnings(cmd.ErrOrStderr(), b.Warnings()...)
		options.Stdin = cmd.InOrStdin()
		write := b.CSVWriter(cmd.OutOrStdout())
		if *asJSON {
			write = bundle.JSONWriter(cmd.OutOrStdout())
		}
		return b.Predict(cmd.Context(), args[1:], options, write)
	}
	return cmd
}
