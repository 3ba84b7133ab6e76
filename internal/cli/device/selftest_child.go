package device

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"handoff/internal/fault"
)

// A fault spoils a GPU for the process that caused it, and may end that process. So its cases run in a
// child, and in a new one after each fault. The parent never opens the GPU, which may allow only one user.
const (
	// childFlag makes selftest such a child, which starts at the case that the flag gives.
	childFlag = "child-from"
	// newsFD is where a child writes its news, since the GPU's libraries may write to standard output.
	newsFD = 3
)

// news is a line from a child. One with no field set says that a case has passed.
type news struct {
	Opened  string `json:"opened,omitzero"`  // the device's name
	Failure string `json:"failure,omitzero"` // of a case
	Refusal string `json:"refusal,omitzero"` // why no case can be run
	Input   bool   `json:"input,omitzero"`   // the refusal is for the user to mend
}

// reporter is a child's listener.
type reporter struct{ to *json.Encoder }

func (r reporter) send(n news) {
	if r.to.Encode(n) != nil {
		os.Exit(1) // the parent has gone
	}
}

func (r reporter) opened(deviceName string) { r.send(news{Opened: deviceName}) }

func (r reporter) finished(err error) {
	var n news
	if err != nil {
		n.Failure = err.Error()
	}
	r.send(n)
}

// serveSuite is the whole work of a child.
func (d Device) serveSuite(ctx context.Context, s suite) error {
	r := reporter{json.NewEncoder(os.NewFile(newsFD, "news"))}
	if err := d.runSuite(ctx, s, r); err != nil && !errors.Is(err, errSpoilt) {
		r.send(news{Refusal: err.Error(), Input: fault.IsInput(err)})
	}
	return nil
}

// runInChildren runs every case of a suite, in as many processes as that takes.
func runInChildren(ctx context.Context, s suite, l listener) error {
	for from := 0; from < len(s.cases); {
		done, err := runChild(ctx, s, from, l)
		if err != nil {
			return err
		}
		from += done
	}
	return nil
}

// runChild returns how many cases it has accounted for, which is at least one unless there is an error.
func runChild(ctx context.Context, s suite, from int, l listener) (done int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	read, write, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer read.Close()
	child := exec.CommandContext(ctx, self, "selftest", "--precision="+s.precision, "--cases="+s.pattern, fmt.Sprintf("--%s=%d", childFlag, from))
	child.Stdout, child.Stderr, child.ExtraFiles = os.Stderr, os.Stderr, []*os.File{write}
	if err := errors.Join(child.Start(), write.Close()); err != nil {
		return 0, err
	}
	opened, refusal := false, error(nil)
	for lines := json.NewDecoder(read); ; {
		var n news
		if lines.Decode(&n) != nil {
			break
		}
		switch {
		case n.Input:
			refusal = fault.Inputf("%s", n.Refusal)
		case n.Refusal != "":
			refusal = errors.New(n.Refusal)
		case n.Opened != "":
			opened = true
			l.opened(n.Opened)
		case n.Failure != "":
			done++
			l.finished(errors.New(n.Failure))
		default:
			done++
			l.finished(nil)
		}
	}
	death := child.Wait()
	switch {
	case ctx.Err() != nil || refusal != nil:
		return done, cmp.Or(ctx.Err(), refusal)
	case from+done == len(s.cases) || death == nil && done > 0:
		return done, nil
	case !opened:
		return 0, fmt.Errorf("the process that opens the device ended with %s", child.ProcessState)
	}
	l.finished(fmt.Errorf("its process ended with %s", child.ProcessState))
	return done + 1, nil
}
