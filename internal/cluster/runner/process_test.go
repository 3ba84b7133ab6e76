package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

// The test binary is its own runner, and a job's spec says what to do.
func TestMain(m *testing.M) {
	ServeIfChild(func() (Config, error) {
		return Config{Kinds: map[string]int{"act": 1}, Handler: func(ctx context.Context, j job.Job, env job.Env) error {
			switch string(j.Spec) {
			case `"fail"`:
				return fault.Final(errors.New("for good"))
			case `"slip"`:
				return errors.New("this once")
			case `"wait"`:
				env.Log().Info("waiting")
				<-ctx.Done()
				return ctx.Err()
			case `"exit"`:
				os.Exit(7)
			}
			return env.Write(ctx, "token", []byte(os.Getenv("HANDOFF_TOKEN")+"."))
		}}, nil
	})
	os.Exit(m.Run())
}

func TestOneRunnerReportsHowEachJobEnded(t *testing.T) {
	t.Setenv("HANDOFF_TOKEN", "a secret")
	store := t.TempDir()
	p, err := Start(t.Context(), Command{Path: os.Args[0], Args: []string{Argument}})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	run := func(act string, version int, damage string) *Result {
		j := job.Job{Kind: "act", Version: version, Spec: fmt.Appendf(nil, "%q", act)}
		p.Run(Assignment{Store: store, Key: j.Key() + damage, Attempt: 1, Job: j})
		for report := range p.Reports {
			if strings.Contains(report.Log, "waiting") {
				p.Stop()
			}
			if report.Result != nil {
				return report.Result
			}
		}
		return nil
	}
	for _, c := range []struct {
		result *Result
		want   ledger.Outcome
		says   string
	}{
		{run("fail", 1, ""), ledger.Failed, "for good"},
		{run("slip", 1, ""), ledger.Crashed, "this once"},
		{run("wait", 1, ""), ledger.Returned, ""},
		{run("write", 2, ""), ledger.Crashed, "does not know act jobs of version 2"},
		{run("write", 1, "0"), ledger.Failed, "do not match its key"},
	} {
		if c.result == nil || c.result.End.Outcome != c.want || !strings.Contains(c.result.End.Error, c.says) {
			t.Errorf("got %+v, want %s with %q", c.result, c.want, c.says)
		}
	}
	if r := run("write", 1, ""); r == nil || r.End.Outcome != ledger.Done || r.Files["token"].Size != 1 {
		t.Errorf("got %+v, want a job that is done and did not see the token", r)
	}
	if r := run("exit", 1, ""); r != nil || p.Exit().Error() != "exit status 7" {
		t.Errorf("got %+v and %v from a runner that exits", r, p.Exit())
	}
}

func TestARunnerThatDoesNotStartSaysWhy(t *testing.T) {
	for script, says := range map[string]string{
		`echo no driver >&2; exit 3`:                         "exit status 3): no driver",
		`echo '{"hello": {"protocol": 99}}' >&4; read x <&3`: "speaks runner protocol 99",
		`echo garbled >&4; read x <&3`:                       "killed",
	} {
		if _, err := Start(t.Context(), Command{Path: "/bin/sh", Args: []string{"-c", script}}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gives %v, want %q", script, err, says)
		}
	}
}
