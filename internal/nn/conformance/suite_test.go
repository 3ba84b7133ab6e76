package conformance

import (
	"math"
	"slices"
	"strings"
	"testing"

	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
)

func TestReferenceMatchesPyTorch(t *testing.T) {
	for _, c := range slices.Concat(recordedCases(), sessionCases()) {
		if err := c.Run(reference.Backend{}, FP32); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
}

// Rounding to bfloat16, and nothing else, must fit the tolerances for that precision.
func TestRoundedReferenceConforms(t *testing.T) {
	names := map[string]bool{}
	for _, c := range Cases() {
		if names[c.Name] {
			t.Errorf("two cases are named %s", c.Name)
		}
		names[c.Name] = true
		if err := c.Run(reference.Backend{BFloat16: true}, BF16); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
}

// faulty is the reference, except that the results of one kind of op are multiplied by a factor.
type faulty struct {
	reference.Backend
	op     string
	factor float32
}

type faultySession struct {
	lowered.Session
	changed map[*lowered.Plan]*lowered.Plan
}

func (f faulty) Open(plans []*lowered.Plan, pinned []byte) (lowered.Session, error) {
	s := faultySession{changed: map[*lowered.Plan]*lowered.Plan{}}
	var all []*lowered.Plan
	for _, p := range plans {
		changed := *p
		changed.Instrs = nil
		for _, instr := range p.Instrs {
			changed.Instrs = append(changed.Instrs, instr)
			if out := instr.Out[:1]; instr.Op.Name() == f.op {
				scale := lowered.Unary{N: p.Values[out[0]].Len(), Func: lowered.Affine, A: f.factor}
				changed.Instrs = append(changed.Instrs, lowered.Instr{Op: scale, In: out, Out: out})
			}
		}
		s.changed[p], all = &changed, append(all, &changed)
	}
	var err error
	s.Session, err = f.Backend.Open(all, pinned)
	return s, err
}

func (s faultySession) Run(p *lowered.Plan, feeds lowered.Feeds) error {
	return s.Session.Run(s.changed[p], feeds)
}

func catches(cases []Case, prefix string, backend lowered.Backend, precision Precision) bool {
	return slices.ContainsFunc(cases, func(c Case) bool {
		return strings.HasPrefix(c.Name, prefix) && c.Run(backend, precision) != nil
	})
}

func TestEveryOpIsCaughtWhenSlightlyWrong(t *testing.T) {
	cases := Cases()
	for _, op := range []lowered.Op{
		lowered.Conv{}, lowered.ConvGradData{}, lowered.ConvGradWeights{}, lowered.MatMul{}, lowered.MaxPool{}, lowered.MaxPoolGrad{},
		lowered.AvgPool{}, lowered.AvgPoolGrad{}, lowered.Embedding{}, lowered.EmbeddingGrad{}, lowered.Images{}, lowered.BatchStats{},
		lowered.BatchNorm{}, lowered.BatchNormGradParams{}, lowered.BatchNormGradData{}, lowered.RunningStats{}, lowered.Unary{},
		lowered.UnaryGrad{}, lowered.Binary{}, lowered.Sum{}, lowered.Broadcast{}, lowered.Max{}, lowered.MaxGrad{}, lowered.Rank{},
		lowered.Select{}, lowered.LogSoftmax{}, lowered.LogSoftmaxGrad{}, lowered.Gather{}, lowered.Scatter{}, lowered.Concat{},
		lowered.Slice{}, lowered.Dropout{}, lowered.Optimize{}, lowered.Accumulate{}, lowered.Track{},
	} {
		for _, fault := range []struct {
			precision Precision
			factor    float32
		}{{FP32, 1.001}, {BF16, 1.02}, {FP32, float32(math.NaN())}} {
			if !catches(cases, op.Name()+"/", faulty{op: op.Name(), factor: fault.factor}, fault.precision) {
				t.Errorf("no case notices %s times %g at precision %d", op.Name(), fault.factor, fault.precision)
			}
		}
	}
}

func TestWholeNetworksCatchAWrongGradient(t *testing.T) {
	cases := Cases()
	for _, prefix := range []string{"network/resnet", "pytorch/ten-steps-nesterov"} {
		if !catches(cases, prefix, faulty{op: lowered.ConvGradData{}.Name(), factor: 1.01}, FP32) {
			t.Errorf("%s misses a gradient that is off by a hundredth", prefix)
		}
	}
	if !catches(cases, "network/resnet", faulty{op: lowered.ConvGradWeights{}.Name(), factor: 0.5}, BF16) {
		t.Error("bfloat16's tolerances miss a halved gradient")
	}
}

func TestWhatWasNeverRecordedFails(t *testing.T) {
	passes := func(lowered.Backend, *judge, recording) error { return nil }
	if err := recordedCase("absent", "absent", false, passes).Run(reference.Backend{}, FP32); err == nil {
		t.Error("a case with no recording passes")
	}
	if err := (&judge{}).elements("logit", []float32{1}, nil, summed); err == nil {
		t.Error("a result matches an empty recording")
	}
}

type panicking struct{ reference.Backend }

func (panicking) Open([]*lowered.Plan, []byte) (lowered.Session, error) { panic("broken") }

func TestRunReportsPanics(t *testing.T) {
	if err := Cases()[0].Run(panicking{}, FP32); err == nil || !strings.Contains(err.Error(), "broken") {
		t.Errorf("a panic gave %v", err)
	}
}
