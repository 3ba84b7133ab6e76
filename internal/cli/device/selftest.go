package device

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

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

// suite is the cases that were asked for, at one precision.
type suite struct {
	precision string
	pattern   string
	cases     []conformance.Case
}

// listener hears how a suite goes.
type listener interface {
	opened(deviceName string)
	// finished is called for each case in turn, with nil if it passed.
	finished(err error)
}

func (d Device) selftestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "selftest", Short: "Check this machine's backend against the reference", Args: cobra.NoArgs}
	precision := cmd.Flags().String("precision", "", "check only fp32, or only bf16 (default all that the device has)")
	pattern := cmd.Flags().String("cases", "", "check only the cases whose names match this regular expression")
	from := cmd.Flags().Int(childFlag, -1, "")
	cmd.Flag(childFlag).Hidden = true
	asJSON := command.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cases, err := casesMatching(*pattern)
		if err != nil {
			return err
		}
		if *from >= 0 {
			return d.serveSuite(cmd.Context(), suite{precision: *precision, cases: cases[min(*from, len(cases)):]})
		}
		precisions := []string{*precision}
		if *precision == "" && d.Class == job.CUDA {
			precisions = []string{train.FP32, train.BF16}
		}
		result, run := selftestResult{Device: d.Class}, d.runSuite
		if d.Sound != nil {
			run = runInChildren
		}
		for i, asked := range precisions {
			s := suite{pattern: *pattern, cases: cases}
			if s.precision, err = train.ResolvePrecision(asked, d.Class); err != nil {
				return err
			}
			err := run(cmd.Context(), s, &tally{result: &result, suite: s, cmd: cmd, asJSON: *asJSON})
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

func casesMatching(pattern string) ([]conformance.Case, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fault.Inputf("--cases: %w", err)
	}
	cases := slices.DeleteFunc(conformance.Cases(), func(c conformance.Case) bool { return !wanted.MatchString(c.Name) })
	if len(cases) == 0 {
		return nil, fault.Inputf("--cases: no case matches %q; they have names such as %s", pattern, conformance.Cases()[0].Name)
	}
	return cases, nil
}

// errSpoilt ends a suite whose latest case has left the device unusable in this process.
var errSpoilt = errors.New("the device has faulted")

// runSuite runs the cases in this process.
func (d Device) runSuite(ctx context.Context, s suite, l listener) error {
	name, err := d.Name()
	if err != nil {
		return err
	}
	backend, err := d.Backend(ctx, Options{Precision: s.precision})
	if err != nil {
		return err
	}
	l.opened(name)
	tolerances := map[string]conformance.Precision{train.FP32: conformance.FP32, train.BF16: conformance.BF16}
	for _, c := range s.cases {
		failure := c.Run(backend, tolerances[s.precision])
		if err := ctx.Err(); err != nil {
			return err
		}
		l.finished(failure)
		if failure != nil && d.Sound != nil && !d.Sound() {
			return errSpoilt
		}
	}
	return nil
}

// tally adds a suite to a result. It prints each failure at once, so that a run that is cut short
// has still told of them.
type tally struct {
	result *selftestResult
	suite  suite
	done   int
	cmd    *cobra.Command
	asJSON bool
}

func (t *tally) opened(deviceName string) { t.result.DeviceName = deviceName }

func (t *tally) finished(err error) {
	name := t.suite.cases[t.done].Name
	t.done++
	if err == nil {
		t.result.Passed++
		return
	}
	t.result.Failed++
	t.result.Failures = append(t.result.Failures, selftestFailure{t.suite.precision, name, err.Error()})
	out := t.cmd.OutOrStdout()
	if t.asJSON {
		out = t.cmd.ErrOrStderr()
	}
	fmt.Fprintf(out, "FAIL %s %s: %s\n", t.suite.precision, name, err)
}

func (r selftestResult) print(cmd *cobra.Command, asJSON bool) error {
	if asJSON {
		return command.PrintJSON(cmd, r)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: %d cases passed, %d failed\n", r.DeviceName, r.Passed, r.Failed)
	return err
}
