package train

import (
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/model"
)

// The inputs of the jobs that train and run networks, besides those of the data.
const (
	// WeightsInput holds stage.WeightsFile: where training starts, or what extraction runs.
	WeightsInput = "weights"
	// ExpertInput is the result of an expert's job.
	ExpertInput = "expert"
	// ExpertModelInput is a stage whose class 1 means that the expert is right.
	ExpertModelInput = "expert_model"
	// TeacherInput is the stage that a network is distilled from, with its training rows.
	TeacherInput = "teacher"
	// FirstInput and SecondInput are the consecutive stages between which a post-hoc rule decides.
	FirstInput  = "first"
	SecondInput = "second"
)

// ExpertInputAt names the input that holds one of several experts. The first is ExpertInput.
func ExpertInputAt(i int) string {
	if i == 0 {
		return ExpertInput
	}
	return fmt.Sprint(ExpertInput, ".", i)
}

// Subject is what a network learns to predict.
type Subject string

// The subjects. Those about the expert have two classes, of which 1 means yes.
const (
	Labels        Subject = ""
	ExpertCorrect Subject = "expert-correct" // whether the expert is right
	ExpertDomain  Subject = "expert-domain"  // whether the row is in the expert's classes or group
)

// Classes returns the number of classes that the subject has.
func (s Subject) Classes(info dataset.Info) int {
	if s == Labels {
		return len(info.Classes)
	}
	return 2
}

// The ways to fill in whether the expert is right on a row that has no answer.
const (
	ImputeProbability = "probability"
	ImputeArgmax      = "argmax"
)

// Spec is the settings of a train job. Its result has stage.WeightsFile and stage.HistoryFile.
type Spec struct {
	Model    model.Spec  `json:"model"`
	Rejector *model.Spec `json:"rejector,omitzero"`
	Loss     loss.Spec   `json:"loss"`
	Recipe   Recipe      `json:"train,omitzero"` // zero for no training at all
	Seed     int64       `json:"seed"`
	Subject  Subject     `json:"subject,omitzero"`
	// Impute uses the rows without answers too, with ExpertModelInput in the expert's place.
	Impute     string                  `json:"impute,omitzero"`
	Specialist *dataset.SpecialistSpec `json:"specialist,omitzero"`
	Group      *int                    `json:"group,omitzero"` // the one group to train on
	// SkipBorrowed trains on rows of the training file alone.
	SkipBorrowed bool          `json:"skip_borrowed,omitzero"`
	Distill      *loss.Distill `json:"distill,omitzero"`
	// Experts is their number, if the Subject is about several. The network then has a task for each of
	// the data's tasks and each expert, the experts varying fastest.
	Experts int `json:"experts,omitzero"`
}

// Kind implements job.Spec.
func (Spec) Kind() (string, int) { return "train", 1 }

// Network returns the loss and the network that the spec describes on some data.
func (s Spec) Network(info dataset.Info) (*loss.Loss, *model.Network, error) {
	classes, tasks := s.Subject.Classes(info), len(info.Tasks)*max(s.Experts, 1)
	l, err := loss.New(s.Loss, classes, tasks)
	if err != nil {
		return nil, nil, err
	}
	net, err := model.New(model.Config{
		Spec: s.Model, Input: info.Input, Tasks: tasks, Classes: classes, Defers: l.Defers, Rejector: s.Rejector, Experts: s.Loss.Experts,
	})
	return l, net, err
}

// TemperaturesFile is the file of an extraction that lists each task's temperature, if it fitted any.
const TemperaturesFile = "temperatures.json"

// ExtractSpec is the settings of an extract job. Its result is a stage, with scores if the loss defers.
type ExtractSpec struct {
	Loss      loss.Spec `json:"loss"`
	Precision string    `json:"precision"`
	// TrainRows covers the training rows too, for a job that learns from this stage.
	TrainRows bool `json:"train_rows,omitzero"`
	// Calibrate, if set, fits temperatures for this subject on the held-out rows.
	Calibrate *Subject `json:"calibrate,omitzero"`
}

// Kind implements job.Spec.
func (ExtractSpec) Kind() (string, int) { return "extract", 1 }

// PosthocSpec is the settings of a posthoc job, which fits a cascade rule on the held-out rows. Its
// result has scores, and the weights of each task's network in PosthocWeightsFile.
type PosthocSpec struct {
	Rule   string     `json:"rule"`
	Model  model.Spec `json:"model"`
	Recipe Recipe     `json:"train"`
	Seed   int64      `json:"seed"`
}

// Kind implements job.Spec.
func (PosthocSpec) Kind() (string, int) { return "posthoc", 1 }

// PosthocWeightsFile names the weights of one task's rule.
func PosthocWeightsFile(task int) string { return fmt.Sprintf("task-%d.safetensors", task) }

// PosthocInputFile names the deferral.RuleInput of one task's rule. A rule on probabilities alone has none.
func PosthocInputFile(task int) string { return fmt.Sprintf("task-%d.input.json", task) }

// PosthocSettings is the `cascade.posthoc:` section. Its defaults are those of Jitkrittum et al. 2023.
type PosthocSettings struct {
	Hidden    []int   `yaml:"hidden" min:"1"`
	Epochs    int     `yaml:"epochs" min:"1" max:"1000000"`
	BatchSize int     `yaml:"batch_size" min:"1" max:"1000000"`
	LR        float64 `yaml:"lr" min:"0"`
	L2        float64 `yaml:"l2" min:"0"`
}

// SetDefaults implements yamltree.Defaulter.
func (s *PosthocSettings) SetDefaults() {
	*s = PosthocSettings{Hidden: []int{64, 16}, Epochs: 20, BatchSize: 128, LR: 0.0007, L2: 0.001}
}

// Resolve returns the spec of one rule's job.
func (s PosthocSettings) Resolve(rule string, seed int64) (PosthocSpec, error) {
	spec, err := model.Settings{Arch: "mlp", Hidden: s.Hidden}.Resolve()
	// The penalty is L2 times the sum of the squared weights, so its gradient has a factor of 2.
	recipe := Recipe{Epochs: s.Epochs, BatchSize: s.BatchSize, Optimizer: Adam, LR: s.LR, WeightDecay: 2 * s.L2, Schedule: Constant, Precision: FP32}
	return PosthocSpec{Rule: rule, Model: spec, Recipe: recipe, Seed: seed}, err
}
