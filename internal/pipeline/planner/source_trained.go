package planner

import (
	"cmp"
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
)

func init() {
	sources[config.TrainedSource] = func(r *run, name string) stageSource { return trainedSource{r, name} }
}

// trainedSource is a network of our own.
type trainedSource struct {
	*run
	name string
}

func (trainedSource) columns() deferral.Columns { return deferral.Classifier }

func (trainedSource) knowsCost() bool { return true }

func (s trainedSource) plan(trainRows bool) (planned, error) {
	n, err := s.plainNet(s.name)
	if err != nil {
		return planned{}, err
	}
	n.trainRows = trainRows
	return s.addNet(n)
}

// net is a network to train and run: a model of the config, or one that a method derives from it.
type net struct {
	name     string // for people
	model    string // the entry of `models:` that it is built from
	spec     train.Spec
	settings train.Settings
	trainKey string // where settings were written
	inputs   map[string]string
	// trainRows extracts the training rows too.
	trainRows bool
}

// plainNet describes a model of the config as a plain classifier.
func (r *run) plainNet(name string) (net, error) {
	m, section := r.Models[name], "models."+name
	n := net{
		name: name, model: name, settings: m.Train, trainKey: section + ".train", inputs: map[string]string{},
		spec: train.Spec{Loss: loss.Spec{Name: loss.CrossEntropy}, Seed: r.seed},
	}
	var err error
	if n.spec.Model, err = m.Resolve(); err != nil {
		return n, fault.Under(section, err)
	}
	if n.spec.Specialist, err = r.specialist(name); err != nil {
		return n, err
	}
	if namesake := n.spec.Model.Namesake(); namesake != "" {
		r.warn("%s", namesake)
	}
	n.inputs[train.WeightsInput], err = r.start(n)
	return n, err
}

// network checks that a spec fits the data, and returns its network.
func (r *run) network(n net) (*model.Network, error) {
	key := fmt.Sprint(n.spec.Model, n.spec.Rejector, n.spec.Loss.Name, n.spec.Loss.Experts, n.spec.Experts, n.spec.Subject.Classes(r.info), len(r.info.Tasks), r.info.Input)
	if r.networks[key] == nil {
		_, network, err := n.spec.Network(r.info)
		if err != nil {
			return nil, fault.Under("models."+n.model, err)
		}
		r.networks[key] = network
	}
	return r.networks[key], nil
}

// addNet adds the jobs that train a network and extract its answers.
func (r *run) addNet(n net) (planned, error) {
	recipe, err := r.recipe(n)
	if err != nil {
		return planned{}, err
	}
	network, err := r.network(n)
	if err != nil {
		return planned{}, err
	}
	device, need := job.Light, dataset.Need(0) // with no epochs, the job only converts the weights
	if recipe.Epochs > 0 {
		n.spec.Recipe, device, need = recipe, r.Device, dataset.Examples
	}
	if err := cmp.Or(r.checkFrozen(n, network), r.addTeacher(&n)); err != nil {
		return planned{}, err
	}
	if r.Models[n.model].Data.SkipBorrowed && recipe.Epochs > 0 {
		if !r.source.Borrows && !r.info.Placeholder {
			return planned{}, fault.Setting("models."+n.model+".data.skip_borrowed", "has no effect unless data.borrow_test takes rows of a test file")
		}
		n.spec.SkipBorrowed = n.spec.Subject == train.Labels && !network.Defers // the others need the expert's answers there
	}
	if n.spec.Group != nil {
		need |= dataset.Columns
	}
	keys := planned{train: r.add(n.name, n.spec, device, need, n.inputs)}

	spec := train.ExtractSpec{Loss: n.spec.Loss, Precision: recipe.Precision, TrainRows: n.trainRows}
	inputs := map[string]string{train.WeightsInput: keys.train}
	if n.settings.TemperatureScaling && !network.Defers {
		spec.Calibrate = &n.spec.Subject
		for i := range max(n.spec.Experts, 1) {
			inputs[train.ExpertInputAt(i)] = n.inputs[train.ExpertInputAt(i)]
		}
	}
	if spec.Loss.ScoreNeedsExpert() {
		inputs[train.ExpertModelInput] = n.inputs[train.ExpertModelInput]
	}
	keys.stage = r.add(n.name, spec, r.Device, dataset.Examples, inputs)
	r.exportable[keys.stage] = layout.Source{
		Kind: layout.Network, Weights: keys.train, Loss: &spec.Loss, Precision: spec.Precision, ExpertModel: inputs[train.ExpertModelInput],
	}
	r.record(layout.Model{Name: n.name, Train: keys.train, Stage: keys.stage})
	return keys, nil
}

func (r *run) recipe(n net) (train.Recipe, error) {
	recipe, err := n.settings.Resolve(r.Device)
	switch {
	case err != nil:
		return recipe, fault.Under(n.trainKey, err)
	case len(recipe.Augment) > 0 && r.info.Input.Kind != dataset.Image:
		return recipe, fault.Setting(n.trainKey+".augment", "applies to images alone")
	case recipe.Mixup > 0 && r.info.Input.Kind == dataset.Tokens:
		return recipe, fault.Setting(n.trainKey+".mixup", "blends images or features, and the data is text")
	case recipe.Patience > 0:
		err = r.needHoldout(n.trainKey+".patience", "stopping early")
	case recipe.KeepBest:
		err = r.needHoldout(n.trainKey+".keep_epoch", "choosing the best epoch")
	case n.settings.TemperatureScaling:
		err = r.needHoldout(n.trainKey+".temperature_scaling", "fitting a temperature")
	}
	if recipe.Epochs > 0 && recipe.WarmupEpochs > float64(recipe.Epochs) {
		r.warn("%s trains for %d epochs, and so never ends its warm-up of %g", n.name, recipe.Epochs, recipe.WarmupEpochs)
	}
	note(&r.Precisions, recipe.Precision)
	return recipe, err
}
