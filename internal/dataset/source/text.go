package source

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/fault"
	"handoff/internal/format/table"
	"handoff/internal/jobs/job"
)

const (
	defaultVocabulary = 25_000
	defaultMaxTokens  = 256
	// minTokens is the width of the text CNN's widest filter.
	minTokens = 5
)

func (r reader) textDescription(longest int) preprocess.Description {
	return preprocess.Description{Text: table.NameKey(r.Text), Input: dataset.Input{
		Kind:       dataset.Tokens,
		Length:     max(min(longest, cmp.Or(r.MaxTokens, defaultMaxTokens)), minTokens),
		Vocabulary: preprocess.VocabularySize(cmp.Or(r.Vocabulary, defaultVocabulary)),
	}}
}

func (r reader) addText(ctx context.Context, c *contents, s sheets) error {
	texts, err := s.column("text", r.Text)
	if err != nil {
		return err
	}
	words, longest := map[string]bool{}, 0
	for _, text := range texts.cells {
		if err := ctx.Err(); err != nil {
			return err
		}
		tokens := preprocess.Tokenize(text)
		longest = max(longest, len(tokens))
		for _, token := range tokens {
			words[token] = true
		}
	}
	c.description = r.textDescription(longest)
	if err := c.addRecords(s); err != nil || r.GloVe == "" {
		return err
	}
	return fault.Under("glove", r.addVectors(ctx, c, words))
}

// gloveFacts is what a file of word vectors holds.
type gloveFacts struct {
	Digest string
	Width  int
}

// addVectors plans the upload of the vectors of those words that the data has.
func (r reader) addVectors(ctx context.Context, c *contents, words map[string]bool) error {
	scan := func(ctx context.Context, visit func(word string, vector []float32)) (gloveFacts, error) {
		hash := sha256.New()
		width, err := scanVectors(ctx, r.GloVe, func(word string, vector []float32) {
			hash.Write(append([]byte(word+" "), preprocess.FloatRecord(vector)...))
			visit(word, vector)
		})
		return gloveFacts{fingerprint.Of(hash.Sum(nil)), width}, err
	}
	facts, file, err := remember(r, "glove", []string{r.GloVe}, func() (gloveFacts, error) { return scan(ctx, func(string, []float32) {}) })
	if err != nil {
		return err
	}
	c.description.Input.VectorWidth = facts.Width
	c.vectors = &job.Upload{Key: uploadKey("vectors", facts, words), Label: "word vectors"}
	c.vectors.Pack = func(ctx context.Context, out job.Outputs) error {
		var found []string
		var values []float32
		now, err := scan(ctx, func(word string, vector []float32) {
			if words[word] {
				found, values = append(found, word), append(values, vector...)
			}
		})
		if err := file.verify(now == facts, err); err != nil {
			return err
		}
		return preprocess.WriteVectors(ctx, out, found, facts.Width, values)
	}
	return nil
}

// scanVectors reads a text file with a word and its vector on each line, and returns their width.
func scanVectors(ctx context.Context, path string, visit func(word string, vector []float32)) (width int, err error) {
	err = withUnzipped(path, func(r io.Reader) error {
		lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, runBytes)
		var vector []float32
		for line := 1; lines.Scan() && ctx.Err() == nil; line++ {
			fields := strings.FieldsFunc(lines.Text(), func(r rune) bool { return r == ' ' || r == '\t' })
			// The text format of word2vec and fastText begins with the numbers of words and of columns.
			if len(fields) == 0 || line == 1 && len(fields) == 2 {
				continue
			}
			if vector == nil {
				vector = make([]float32, max(len(fields)-1, 1))
			}
			// A few of GloVe's words have spaces in them.
			wordEnd := len(fields) - len(vector)
			if wordEnd < 1 || !parseVector(vector, fields[wordEnd:]) {
				return fmt.Errorf("%s, line %d: expected a word and %d finite numbers; the file is truncated, or not GloVe's text format",
					path, line, len(vector))
			}
			visit(strings.Join(fields[:wordEnd], " "), vector)
		}
		if err := cmp.Or(ctx.Err(), lines.Err()); err != nil {
			return fmt.Errorf("reading %s: %w", path, err)
		}
		if width = len(vector); width == 0 {
			return fmt.Errorf("%s holds no vectors", path)
		}
		return nil
	})
	return width, err
}

func parseVector(vector []float32, fields []string) bool {
	for i, field := range fields {
		v, err := strconv.ParseFloat(field, 32)
		if err != nil || math.IsNaN(v) || math.IsInf(v, 0) {
			return false
		}
		vector[i] = float32(v)
	}
	return true
}
