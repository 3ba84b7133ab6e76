package figure

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"handoff/internal/results/typeset"
)

// CSV returns the numbers that the figure draws, under the names that it gives them.
func (f Figure) CSV() []byte {
	number := func(values []float64, i int) string {
		if i >= len(values) || math.IsNaN(values[i]) {
			return ""
		}
		return strconv.FormatFloat(values[i], 'g', 10, 64)
	}
	if len(f.Panels) > 0 && f.Panels[0].Rows != nil {
		out := typeset.NewCSV("group", "series", "x", "low", "high")
		for _, r := range f.Panels[0].Rows {
			values := []float64{r.Value, r.Low, r.High}
			out.Add(r.Group, r.Label, number(values, 0), number(values, 1), number(values, 2))
		}
		return out.Bytes()
	}
	out := typeset.NewCSV("panel", "series", "x", "y", "std")
	for _, p := range f.Panels {
		name := cmp.Or(p.Title, p.Y.Label+" against "+p.X.Label)
		if p.Title == "" && p.Y.Label == "" {
			name = p.X.Label
		}
		for _, s := range p.Series {
			for i := range s.X {
				label, x := s.Label, number(s.X, i)
				if s.Shape == Bars {
					x = s.Names[i]
				} else if i < len(s.Names) {
					label = s.Names[i]
				}
				out.Add(name, label, x, number(s.Y, i), number(s.Spread, i))
			}
		}
	}
	return out.Bytes()
}

// Relabel returns a copy of the figure in which each text has been through rename.
func (f Figure) Relabel(rename func(string) string) Figure {
	f.Panels = slices.Clone(f.Panels)
	for i := range f.Panels {
		p := &f.Panels[i]
		p.Title, p.X.Label, p.Y.Label = rename(p.Title), rename(p.X.Label), rename(p.Y.Label)
		p.Series, p.Rows = slices.Clone(p.Series), slices.Clone(p.Rows)
		for k := range p.Series {
			s := &p.Series[k]
			s.Label, s.Names = rename(s.Label), slices.Clone(s.Names)
			for n, name := range s.Names {
				s.Names[n] = rename(name)
			}
		}
		for k, r := range p.Rows {
			p.Rows[k].Group, p.Rows[k].Label = rename(r.Group), rename(r.Label)
		}
	}
	return f
}

func (f Figure) clone() Figure { return f.Relabel(func(text string) string { return text }) }

// InPercent returns a copy of the figure whose axes of fractions are in percent.
func (f Figure) InPercent() Figure {
	hundredfold := func(values []float64) []float64 {
		values = slices.Clone(values)
		for i := range values {
			values[i] *= 100
		}
		return values
	}
	f = f.clone()
	for i := range f.Panels {
		p := &f.Panels[i]
		for k := range p.Series {
			s := &p.Series[k]
			if p.X.Fraction {
				s.X = hundredfold(s.X)
			}
			if p.Y.Fraction {
				s.Y, s.Spread = hundredfold(s.Y), hundredfold(s.Spread)
			}
		}
		for k, r := range p.Rows {
			if p.X.Fraction {
				p.Rows[k].Value, p.Rows[k].Low, p.Rows[k].High = 100*r.Value, 100*r.Low, 100*r.High
			}
		}
		for _, a := range []*Axis{&p.X, &p.Y} {
			if a.Fraction && p.Rows != nil {
				a.Label += " (points)"
			} else if a.Fraction {
				a.Label, a.Include = a.Label+" (%)", hundredfold(a.Include)
			}
			a.Fraction = false
		}
	}
	return f
}
