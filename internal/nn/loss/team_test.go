package loss

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"handoff/internal/format/safetensors/tensortest"
)

// The settings are those of tools/pytorch/record_team_losses.py.
func TestTeamLossesMatchPyTorch(t *testing.T) {
	recorded := tensortest.Read(t, "testdata/team-losses.safetensors")
	for _, name := range Names() {
		spec := recordedLoss(t, name).Spec
		if spec.Experts = 4; !TraitsOf(name).Teams {
			if _, err := New(spec, 2, 2); err == nil || !strings.Contains(err.Error(), name+" cannot take 4 experts") {
				t.Errorf("%s with four experts gave %v", name, err)
			}
			continue
		}
		for _, regime := range []string{"ordinary", "extreme"} {
			l := mustNew(t, spec, 3, 2)
			for key, got := range evaluate(t, l, recordedFeeds(t, recorded, l, regime)) {
				key = name + "/" + regime + "/" + key
				tensortest.Near(t, key, got, recorded[key].Data, 2e-6)
			}
		}
	}
}

func TestTeamScoresAreDifferencesOfChances(t *testing.T) {
	chances := []float64{0.6, 0.3, 0.1, 0.9, 0.2} // of three classes, and then of two experts
	for name, optimum := range map[string]func(p float64) float64{
		LCE:      math.Log,
		OneVsAll: func(p float64) float64 { return math.Log(p / (1 - p)) },
	} {
		var logits []float32
		for _, p := range chances {
			logits = append(logits, float32(optimum(p)))
		}
		_, scores := mustNew(t, Spec{Name: name, Experts: 2}, 3, 1).Decide(logits, nil)
		tensortest.Near(t, name, scores, []float64{0.9 - 0.6, 0.2 - 0.6}, 1e-6)
	}
}

func TestTeamScoresChooseTheLargestLogit(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{LCE, OneVsAll} {
		l := mustNew(t, Spec{Name: name, Experts: 3}, 4, 1)
		for range 2000 {
			logits := make([]float32, 7)
			for i := range logits {
				logits[i] = float32(8 * r.NormFloat64())
			}
			_, scores := l.Decide(logits, nil)
			want, best := slices.Index(logits, slices.Max(logits))-4, slices.Max(scores)
			if want >= 0 && !(best > 0 && scores[want] == best) || want < 0 && !(best < 0) {
				t.Fatalf("%s gives the scores %v for the logits %v", name, scores, logits)
			}
		}
	}
}
