package imported

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/agree"
	"handoff/internal/deferral"
	"handoff/internal/fault"
)

// picks is what a file answers for each row and task.
type picks struct {
	highest []int32
	lowest  []int32   // the class with the lowest value, if there are more than two
	second  []float64 // the second class's probability, if there are two
}

// checkAgainstLabels refuses a file that would be far more accurate if it were read in another way,
// and warns of one that does no better than chance. The labels never choose a reading.
func (p *Predictions) checkAgainstLabels(ctx context.Context) error {
	v, err := p.picks(ctx)
	if err != nil {
		return err
	}
	score := agree.Of(v.highest, p.want.Labels)
	p.warnOfStrayColumns()
	better := p.ownLabels(v)
	for _, rows := range p.rowOrders() {
		for _, r := range p.readings(v, rows) {
			if r.Percent() > better.Percent() {
				better = r
			}
		}
	}
	how := better.String()
	problem := fmt.Sprintf("%s is right on %.1f%% of the rows as it was read, and on %.1f%% %s", p.file.name, score.Percent(), better.Percent(), how)
	switch {
	case how != "" && (p.want.Declared || p.want.Order != nil):
		p.warn("%s", problem)
	case how != "":
		return fault.Inputf("%s.\n  To overrule this check and keep the file as it was read, give --classes %s%s",
			problem, list(p.want.Classes), p.orSet(p.columnClasses()))
	case score.Right == score.Rows && p.hasLabelForAnswer():
		p.warn("the label column of %s is taken for the model's answer, and equals the true label in every row", p.file.name)
	case score.AtChance():
		p.warn("%s is right on %.1f%% of the rows, and chance alone would give %.1f%%; check that its rows and classes are in the order of the labels",
			p.file.name, score.Percent(), 100*score.Chance/score.Rows)
	}
	return nil
}

func (p *Predictions) picks(ctx context.Context) (picks, error) {
	var v picks
	classes := len(p.want.Classes)
	pair := make([]float64, 2)
	err := p.blocks(ctx, func(block []float64) error {
		for values := range slices.Chunk(block, p.width(classes)) {
			switch {
			case classes == 2:
				p.convert(pair, values)
				answer := deferral.Summarize(pair, -1).Answer
				if answer < 0 {
					pair[1] = math.NaN()
				}
				v.highest, v.second = append(v.highest, answer), append(v.second, pair[1])
			case p.held != nil:
				v.highest = append(v.highest, int32(values[0]))
			default:
				highest, lowest := 0, 0
				for class, value := range values {
					if value > values[highest] {
						highest = class
					} else if value < values[lowest] {
						lowest = class
					}
				}
				v.highest, v.lowest = append(v.highest, int32(highest)), append(v.lowest, int32(lowest))
			}
		}
		return nil
	})
	return v, err
}

// ownLabels compares the labels with those that the file has beside its predictions.
func (p *Predictions) ownLabels(v picks) reading {
	s, ok := p.file.contents.(*sheet)
	if !ok || p.want.Tasks > 1 {
		return reading{}
	}
	index := dataset.NewClassIndex(p.want.Classes)
	for _, column := range s.DataColumns() {
		if role := s.roleOf(column); role != truthRole && role != labelRole || slices.Contains(s.columns, column) {
			continue
		}
		own := make([]int32, s.Len())
		for row := range own {
			own[row] = dataset.Missing
			if class, err := index.Find(s.Cell(row, column)); err == nil {
				own[row] = int32(class)
			}
		}
		same, fits := agree.Of(own, p.want.Labels), agree.Of(v.highest, own)
		isAnswer := s.roleOf(column) == labelRole && fits.Right == fits.Rows
		switch {
		case same.Right == same.Rows || same.Rows < float64(s.Len()) || isAnswer:
		case same.AtChance() && !fits.AtChance():
			return reading{Score: fits}.with("by its own column "+s.columnName(column), "Its rows are in another order than the labels; "+joinAdvice)
		default:
			p.warn("the column %s of %s differs from the labels in %.0f rows; check that the rows are in the same order",
				s.columnName(column), p.file.name, same.Rows-same.Right)
		}
	}
	return reading{}
}

// hasLabelForAnswer reports whether the answers are in a column that might be the truth, beside others.
func (p *Predictions) hasLabelForAnswer() bool {
	s, ok := p.file.contents.(*sheet)
	return ok && p.held != nil && len(s.Header) > 1 && s.roleOf(s.columns[0]) == labelRole
}

// warnOfStrayColumns names the columns that are classes only because they stand beside the others.
func (p *Predictions) warnOfStrayColumns() {
	s, ok := p.file.contents.(*sheet)
	if !ok || !s.unproven || !p.named || p.held != nil || p.Binary || p.want.Declared {
		return
	}
	labelled := make([]bool, len(p.want.Classes))
	for _, label := range p.want.Labels {
		if label >= 0 {
			labelled[label] = true
		}
	}
	var stray []string
	for column, class := range p.order {
		if !labelled[class] {
			stray = append(stray, s.columnName(s.columns[column]))
		}
	}
	if stray != nil {
		p.warn("in %s, column %s is taken for a class that no label has; if it is none, list the classes with --classes",
			p.file.name, dataset.Abbreviate(stray, ", "))
	}
}

// list joins classes as a flag takes them.
func list(classes []string) string {
	const most = 1000
	if len(classes) > most {
		return dataset.Abbreviate(classes, ",")
	}
	return strings.Join(classes, ",")
}

func (p *Predictions) orSet(classes []string) string {
	if p.want.OrderSetting == "" {
		return ""
	}
	return fmt.Sprintf(", or for this file alone --set '%s=[%s]'", p.want.OrderSetting, list(classes))
}
