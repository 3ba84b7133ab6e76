package preprocess

import (
	"html"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Tokenize splits text into lower-case words and single signs, after undoing HTML escapes. Links
// become <url> and mentions <user>, as in GloVe's Twitter vectors, and "it's" is "it" and "'s".
// In scripts that have no spaces each character is a word.
func Tokenize(text string) []string {
	text = strings.ToLower(norm.NFKC.String(html.UnescapeString(text)))
	var tokens []string
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, "\u2019", "'")) {
		afterWord := false
		for field != "" {
			first, size := utf8.DecodeRuneInString(field)
			end := size + wordLength(field[size:])
			token := field[:end]
			switch {
			case strings.HasPrefix(field, "http://"), strings.HasPrefix(field, "https://"), strings.HasPrefix(field, "www."):
				token, end = "<url>", len(field)
			case first == '@' && end > size && !afterWord:
				token = "<user>"
			case inWord(first), first == '\'' && afterWord:
			default:
				token, end = field[:size], size
			}
			tokens = append(tokens, token)
			field, afterWord = field[end:], inWord(first)
		}
	}
	return tokens
}

func wordLength(s string) int {
	return len(s) - len(strings.TrimLeftFunc(s, inWord))
}

func inWord(r rune) bool {
	if r >= utf8.RuneSelf && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai) {
		return false
	}
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '_'
}
