package train

import (
	"math"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset/loader"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/reference"
)

// accelerated is a backend that takes twice the usual batch, and gives an output only when it is waited for.
type accelerated struct {
	lowered.Backend
	lowered.Session
	plans, outstanding, mostOutstanding int
}

func (*accelerated) BatchFactor(*lowered.Plan) int { return 2 }

func (a *accelerated) Open(plans []*lowered.Plan, pinned []byte) (_ lowered.Session, err error) {
	a.plans = len(plans)
	a.Session, err = a.Backend.Open(plans, pinned)
	return a, err
}

func (a *accelerated) StartOutput(name string, into []float32) (func() error, error) {
	held := make([]float32, len(into))
	a.outstanding++
	a.mostOutstanding = max(a.mostOutstanding, a.outstanding)
	return func() error {
		a.outstanding--
		copy(into, held)
		return nil
	}, a.Output(name, held)
}

func TestAnAcceleratorPredictsTheSameWithOnePlan(t *testing.T) {
	p := toyProblem(t, model.Settings{Arch: "mlp", Hidden: []int{8}}, Recipe{})
	var sets []*loader.Loader
	for _, rows := range []int{600, 0, 5} {
		sets = append(sets, toyRows(p.Net.Input, rows, "predict").Examples)
	}
	want, err := Predict(t.Context(), reference.Backend{}, p.Net, p.Start, func(job.Progress) {}, sets...)
	if err != nil {
		t.Fatal(err)
	}
	var done []int
	device := &accelerated{Backend: reference.Backend{}}
	got, err := Predict(t.Context(), device, p.Net, p.Start, func(p job.Progress) { done = append(done, p.Step) }, sets...)
	if err != nil || !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the logits differ, or there was an error: %v", err)
	}
	if !slices.Equal(done, []int{256, 512, 600, 605}) || device.plans != 1 || device.mostOutstanding != 2 || device.outstanding != 0 {
		t.Errorf("the progress was %v, with %+v", done, device)
	}
}

func TestTimeFailsOnANaNLoss(t *testing.T) {
	p := toyProblem(t, model.Settings{Arch: "linear"}, Recipe{BatchSize: 45, Optimizer: SGD, LR: math.Inf(1)})
	if _, err := Time(t.Context(), backend, p, 3, 1, func(int) {}); err == nil || !strings.Contains(err.Error(), "NaN or infinite at step 2") {
		t.Errorf("got %v, want the step of the first NaN", err)
	}
}
