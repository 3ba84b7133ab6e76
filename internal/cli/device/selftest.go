package device

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/conformance"
	"handoff/internal/nn/train"
)

type selftestResult struct {
	Device     job.Device        `json:"device"`
	DeviceName string            `json:"device_name"`
	Passed     int               `json:"passed"`
	Failed     int               `json:"failed"`
	Failures   []selftestFailure `json:"failures,omitempty"`
}

type selftestFailure struct {
	Precision string `json:"precision"`
	Case      string `json:"case"`
	Error     string `json:"error"`
}

func (d Device) selftestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "selftest", Short: "Check this machine's backend against the reference", Args: cobra.NoArgs}
	precision := cmd.Flags().String("precision", "", "check only fp32, or only bf16 (default all that the device has)")
	asJSON := command.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		precisions := []string{*precision}
		if *precision == "" && d.Class == job.CUDA {
			precisions = []string{train.FP32, train.BF16}
		}
		result := selftestResult{Device: d.Class}
		if result.DeviceName, err = d.Name(); err != nil {
			return err
		}
		for i, asked := range precisions {
			err := d.selftest(cmd.Context(), asked, &result)
			if i > 0 && fault.IsInput(err) { // an older card has fp32 alone
				fmt.Fprintf(cmd.ErrOrStderr(), "skipping %s: %v\n", asked, err)
			} else if err != nil {
				return err
			}
		}
		if err := result.print(cmd, *asJSON); err != nil || result.Failed == 0 {
			return err
		}
		return fmt.Errorf("the %s backend gives wrong results on this machine; do not train with it", d.Class)
	}
	return cmd
}

func (d Device) selftest(ctx context.Context, asked string, result *selftestResult) error {
	precision, err := train.ResolvePrecision(asked, d.Class)
	if err != nil {
		return err
	}
	backend, err := d.Backend(ctx, Options{Precision: precision})
	if err != nil {
		return err
	}
	tolerances := map[string]conformance.Precision{train.FP32: conformance.FP32, train.BF16: conformance.BF16}
	cases, err := conformance.Run(ctx, backend, tolerances[precision])
	for _, c := range cases {
		if c.Err == nil {
			result.Passed++
			continue
		}
		result.Failed++
		result.Failures = append(result.Failures, selftestFailure{precision, c.Name, c.Err.Error()})
	}
	return err
}

func (r selftestResult) print(cmd *cobra.Command, asJSON bool) error {
	if asJSON {
		return command.PrintJSON(cmd, r)
	}
	for _, f := range r.Failures {
		fmt.Fprintf(cmd.OutOrStdout(), "FAIL %s %s: %s\n", f.Precision, f.Case, f.Error)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: %d cases passed, %d failed\n", r.DeviceName, r.Passed, r.Failed)
	return err
}
