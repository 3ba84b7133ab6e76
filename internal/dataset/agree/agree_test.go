package agree

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// model answers rightly with some chance, and otherwise at random.
func model(draws *rand.Rand, rows, classes int, skill float64) (answers, labels []int32) {
	for range rows {
		label, answer := draws.Int32N(int32(classes)), draws.Int32N(int32(classes))
		if draws.Float64() < skill {
			answer = label
		}
		answers, labels = append(answers, answer), append(labels, label)
	}
	return answers, labels
}

func TestNoOrderIsFoundForAModelThatIsReadRightly(t *testing.T) {
	draws := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		rows, classes, skill := 1+draws.IntN(600), 2+draws.IntN(1<<draws.IntN(10)), max(0, draws.Float64()-0.3)
		answers, labels := model(draws, rows, classes, skill)
		if order := Order(answers, labels, classes); order != nil {
			t.Fatalf("%d rows of %d classes at skill %v gave %v", rows, classes, skill, order)
		}
	}
}

func TestTwoSwappedClassesShowAmongAHundred(t *testing.T) {
	answers, labels := model(rand.New(rand.NewPCG(2, 2)), 10_000, 100, 0.7)
	swap := make([]int32, 100)
	for class := range swap {
		swap[class] = int32(class)
	}
	swap[3], swap[77] = 77, 3
	if order := Order(Reorder(answers, swap), labels, 100); !slices.Equal(order, swap) {
		t.Errorf("got %v", order)
	}
}

func TestAlwaysNamingARareClassIsChanceAndNoOrder(t *testing.T) {
	answers, labels, scores := make([]int32, 1000), slices.Repeat([]int32{1}, 1000), make([]float64, 1000)
	for row := range 50 {
		labels[row], scores[row] = 0, 0.3
	}
	if s := Of(answers, labels); Order(answers, labels, 2) != nil || !s.AtChance() || s.Right != 50 || s.Chance != 50 {
		t.Errorf("got %+v", s)
	}
	if !Falls(scores, labels) || Falls(make([]float64, 1000), labels) {
		t.Error("only the score that is higher for the first class falls")
	}
}
