package planner

import (
	"fmt"
	"maps"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/config"
)

// start is a trained network that a later method may start from.
type start struct {
	train    string
	rejector bool // it has a separate one
}

// secondNet plans the network that predicts something about the expert, and returns its stage.
func (c *comparison) secondNet(key string, m *config.Method, subject train.Subject, trainRows bool) (string, error) {
	n, err := c.plainNet(c.Defer.SecondModel)
	if err != nil {
		return "", err
	}
	if n.settings.Epochs == 0 {
		return "", fault.Setting(key, "%s trains a second net, and %s has 0 epochs; name another model as defer.second_model", m.Method, n.model)
	}
	n.name, n.trainRows, n.spec.Subject, n.spec.Specialist = string(subject), trainRows, subject, nil
	n.spec.Experts = c.several()
	maps.Copy(n.inputs, c.trainAnswers)
	if err := c.needAnswersToTrain(key, m, n); err != nil {
		return "", err
	}
	keys, err := c.addNet(n)
	return keys.stage, err
}

func (c *comparison) needAnswersToTrain(key string, m *config.Method, n net) error {
	if n.settings.Validates() {
		if err := c.need(key, "choosing the best epoch of "+m.Name, "holdout"); err != nil {
			return err
		}
	}
	return c.need(key, m.Name, "train")
}

// joint plans a method that trains a classifier with a deferral loss, once for each alpha.
func (c *comparison) joint(key string, m *config.Method) (evaluate.Method, error) {
	var method evaluate.Method
	n, err := c.jointNet(key, m)
	if err != nil {
		return method, err
	}
	for i := range max(len(m.Alpha), 1) {
		spec := loss.Spec{Name: m.Kind().Loss, Costs: m.Costs, QueryCost: m.QueryCost, Budget: m.Budget, Experts: c.several()}
		var candidate evaluate.Candidate
		if len(m.Alpha) > 0 {
			spec.Alpha = m.Alpha[i : i+1]
		}
		if len(m.Alpha) > 1 {
			n.name, candidate.Alpha = fmt.Sprintf("%s-alpha-%g", m.Name, m.Alpha[i]), &m.Alpha[i]
		}
		l, err := loss.New(spec, len(c.info.Classes), len(c.info.Tasks))
		if err != nil {
			return method, fault.Under(key, err)
		}
		n.spec.Loss, method.TuneThreshold = l.Spec, l.TuneThreshold
		if l.SeparateRejector {
			second, err := c.plainNet(c.Defer.SecondModel)
			if err != nil {
				return method, err
			}
			n.spec.Rejector = &second.spec.Model
		}
		keys, err := c.addNet(n)
		if err != nil {
			return method, err
		}
		if len(m.Alpha) <= 1 {
			c.starts[m.Name] = start{keys.train, l.SeparateRejector}
		}
		candidate.Classifier = c.input(keys.stage)
		candidate.Scores = candidate.Classifier
		method.Candidates = append(method.Candidates, candidate)
	}
	return method, nil
}

// jointNet describes the network of a joint method, all but its loss.
func (c *comparison) jointNet(key string, m *config.Method) (net, error) {
	n, err := c.plainNet(c.Defer.Model)
	if err != nil {
		return n, err
	}
	n.name, n.spec.Impute = m.Name, m.Impute
	maps.Copy(n.inputs, c.trainAnswers)
	if m.Train != nil {
		n.settings, n.trainKey = *m.Train, key+".train"
	}
	if n.settings.Epochs == 0 {
		return n, fault.Setting(key, "%s has 0 epochs, so %s needs some of its own, as in train: {epochs: 1}", n.model, m.Method)
	}
	if m.StartFrom != "" {
		from, found := c.starts[m.StartFrom]
		if !found {
			return n, fault.Setting(key+".start_from", "must name a method listed before this one, which trains with a deferral loss and has one alpha at most")
		} else if from.rejector != loss.TraitsOf(m.Kind().Loss).SeparateRejector {
			return n, fault.Setting(key+".start_from", "the weights of %s do not fit, as only one of the two has a separate rejector", m.StartFrom)
		}
		n.inputs[train.WeightsInput] = from.train
	}
	if m.FromPlain {
		if n.inputs[train.WeightsInput], err = c.plainStart(m.PlainEpochs); err != nil {
			return n, err
		}
	}
	if m.Impute != "" || loss.Reads(m.Kind().Loss, loss.FeedExpertError) {
		if n.inputs[train.ExpertModelInput], err = c.secondNet(key, m, train.ExpertCorrect, true); err != nil {
			return n, err
		}
	}
	return n, c.needAnswersToTrain(key, m, n)
}

// plainStart returns the train job of the plain classifier, or of one like it with other epochs.
func (c *comparison) plainStart(epochs int) (string, error) {
	n, err := c.plainNet(c.Defer.Model)
	if err != nil || epochs == 0 || epochs == n.settings.Epochs {
		return c.plain.train, err
	}
	n.name, n.settings.Epochs = fmt.Sprintf("%s-%d-epochs", n.name, epochs), epochs
	keys, err := c.addNet(n)
	return keys.train, err
}
