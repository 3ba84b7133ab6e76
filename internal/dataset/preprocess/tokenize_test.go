package preprocess

import (
	"strings"
	"testing"
	"unicode"
)

func TestTokenize(t *testing.T) {
	for text, want := range map[string]string{
		"RT @Some_one: It’s 'FINE'!! &amp; see https://t.co/x#y": "rt <user> : it 's ' fine ' ! ! & see <url>",
		"me@example.org #Tag\nCafe\u0301&#128514;":               "me @ example . org # tag café 😂",
		"猫が好き ＯＫ":                                                "猫 が 好 き ok",
		"":                                                       "",
	} {
		if got := strings.Join(Tokenize(text), " "); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func FuzzTokenize(f *testing.F) {
	f.Add("@a it's www.b &lt;3")
	f.Fuzz(func(t *testing.T, text string) {
		for _, token := range Tokenize(text) {
			if token == "" || strings.ContainsFunc(token, unicode.IsSpace) {
				t.Errorf("the token %q", token)
			}
		}
	})
}
