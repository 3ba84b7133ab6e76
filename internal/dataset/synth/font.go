package synth

import "strings"

// Alphabet is the characters that glyphs can be, in the order of their classes. It leaves out the
// letters that a distortion would turn into a digit.
const Alphabet = "0123456789ACEFHJKLMNPRTUVWXY"

// strokes draws each character of Alphabet with a pen on a grid of 5 x 7 points, from the top left.
// A stroke is a run of xy digit pairs, and a space lifts the pen.
const strokes = `103041453616050110
112026 1636
01103041420646
01103041423313 334445361605
300444 3036
400003334445361605
30100105163645443303
004016
130201103041423313 130405163645443313
43130201103041453616
062046 1434
4130100105163645
40000646 0333
400006 0333
0006 4046 0343
4045361605
0006 400346
000646
0600234046
06004640
06003041423303
06003041423303 2346
0040 2026
000516364540
002640
0016233640
0046 4006
002340 2326`

type point struct{ x, y float64 }

// outline returns the strokes of a class, in a box one unit high that is centred on the origin.
func outline(class int) [][]point {
	var lines [][]point
	for stroke := range strings.FieldsSeq(strings.Split(strokes, "\n")[class]) {
		var line []point
		for ; stroke != ""; stroke = stroke[2:] {
			line = append(line, point{(float64(stroke[0]-'0') - 2) / 6, (float64(stroke[1]-'0') - 3) / 6})
		}
		lines = append(lines, line)
	}
	return lines
}
