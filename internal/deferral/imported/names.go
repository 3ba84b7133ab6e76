package imported

import (
	"slices"
	"strings"
	"unicode"

	"handoff/internal/dataset"
	"handoff/internal/format/table"
)

// role is what a column's name says that it holds.
type role int

const (
	noRole role = iota
	idRole
	truthRole
	labelRole // the truth in some files, and the answer in others
	answerRole
	confidenceRole
	asideRole // a measurement that people log beside their predictions
)

func roleOfName(name string) role {
	key := table.NameKey(name)
	switch key {
	case "true_label", "true_class", "y_true", "y", "ground_truth", "truth", "gold", "gold_label", "target", "actual":
		return truthRole
	case "label", "labels", "class":
		return labelRole
	case "pred", "preds", "prediction", "predictions", "predicted", "predicted_label", "predicted_class", "pred_label", "pred_class",
		"y_pred", "y_hat", "answer", "argmax":
		return answerRole
	case "confidence", "conf", "max_prob", "max_proba", "max_probability", "top_prob":
		return confidenceRole
	case "entropy", "margin", "uncertainty", "cost", "fold", "seed", "epoch", "timestamp":
		return asideRole
	}
	if first, _, _ := strings.Cut(key, "_"); first == "latency" || first == "elapsed" || first == "duration" {
		return asideRole
	}
	if table.IsIDName(name) {
		return idRole
	}
	return noRole
}

// stem is how surely a word in a column's name says that it holds a model's output.
type stem int

const (
	noStem   stem = iota
	weakStem      // it may be part of a class's name too
	logitStem
	chanceStem
)

func stemOf(word string) stem {
	switch strings.ToLower(word) {
	case "p", "prob", "probs", "proba", "probability", "probabilities", "softmax":
		return chanceStem
	case "logit", "logits", "logp", "logprob", "logprobs":
		return logitStem
	case "score", "scores", "class", "pred", "output":
		return weakStem
	}
	return noStem
}

// family is the columns whose names share a stem, as p_cat and p_dog, or cat_score and dog_score.
type family struct {
	columns []int
	stem    stem
}

// families returns those among some columns, in the order of their first members.
func (s *sheet) families(columns []int) []family {
	var all []family
	at := map[string]int{}
	for _, column := range columns {
		key, stem := familyOf(s.Header[column])
		if stem == noStem {
			continue
		}
		if _, seen := at[key]; !seen {
			at[key], all = len(all), append(all, family{stem: stem})
		}
		all[at[key]].columns = append(all[at[key]].columns, column)
	}
	return all
}

// familyOf returns a name up to its first stem, or that stem alone if it ends the name.
func familyOf(name string) (string, stem) {
	words := slices.DeleteFunc(dataset.Words(strings.ToLower(name)), func(word string) bool {
		return !strings.ContainsFunc(word, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
	})
	first := slices.IndexFunc(words, func(word string) bool { return stemOf(word) != noStem })
	if first < 0 || len(words) == 1 && words[0] == "p" { // a letter of the alphabet
		return "", noStem
	}
	strongest := noStem
	for _, word := range words[first:min(first+2, len(words))] {
		strongest = max(strongest, stemOf(word))
	}
	if first == len(words)-1 {
		return "*" + words[first], strongest
	}
	return strings.Join(words[:first+1], "_"), strongest
}
