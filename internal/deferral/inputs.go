package deferral

import (
	"hash/crc32"
	"strings"
	"unicode"
)

// Inputs is what is known of some rows before any stage runs. Either column may be nil.
type Inputs struct {
	Words    [][]int32   // by row: an ID for each word of its text, such as Words gives
	Features [][]float32 // by row; all equally long
}

// Len returns the number of rows.
func (in *Inputs) Len() int { return max(len(in.Words), len(in.Features)) }

// Select returns some distinct rows, given in rising order. It is nil if in is.
func (in *Inputs) Select(rows []int) *Inputs {
	if in == nil {
		return nil
	}
	return &Inputs{Words: Pick(in.Words, rows), Features: Pick(in.Features, rows)}
}

// Words returns a hash of each word of a text, whatever its letter case. In scripts that are written
// without spaces, each character is a word. Bundles depend on these hashes, so they never change.
func Words(text string) []int32 {
	words := []int32{}
	var word []byte
	end := func() {
		if len(word) > 0 {
			words, word = append(words, int32(crc32.ChecksumIEEE(word)>>1)), word[:0]
		}
	}
	for _, r := range strings.ToLower(text) {
		switch {
		case r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
			end()
			word = append(word, string(r)...)
			end()
		case unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r):
			word = append(word, string(r)...)
		default:
			end()
		}
	}
	end()
	return words
}
