package jobs_test

import (
	"slices"
	"strings"
	"testing"

	"handoff/internal/deferral/stage"
	"handoff/internal/format/safetensors"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/planner"
)

const twoNets = `
data: {source: gaussians, gaussians: {train: 600, test: 300}, holdout: 100}
train: {epochs: 4, batch_size: 50, lr: 0.05}
models:
  first: {arch: mlp, hidden: [8]}
  second: {arch: mlp, hidden: [8]}
cascade: {models: [first, second], rules: [confidence]}
`

func (o outcome) weights(model string) map[string]safetensors.Tensor {
	o.t.Helper()
	file, err := safetensors.Decode(o.results["train "+model+" seed=0"][stage.WeightsFile])
	if err != nil {
		o.t.Fatal(err)
	}
	return file.Tensors
}

func TestAFrozenBackboneStaysThatOfTheModelItStartedFrom(t *testing.T) {
	o := runText(t, twoNets, "models.second.start_from=first", "models.second.train.freeze=backbone")
	first, second := o.weights("first"), o.weights("second")
	for key, tensor := range first {
		if same := slices.Equal(tensor.Data, second[key].Data); same == strings.HasPrefix(key, "fc.") {
			t.Errorf("%s is the same in both: %v", key, same)
		}
	}
	if len(first) != 4 || len(o.plan.Warnings) > 0 {
		t.Errorf("there are %d tensors, and the warnings %q", len(first), o.plan.Warnings)
	}
}

// The student sees rows of one class alone, and so can learn of the other only from its teacher. Its rows
// are a part of the teacher's, which must stay in step with them.
func TestAStudentLearnsWhatItsTeacherKnows(t *testing.T) {
	specialist := "models.second.data.specialist={first: 1, keep_others: 0.5}"
	blind := runText(t, twoNets, specialist, "models.first.data.specialist={first: 1}", "models.second.distill={from: first, weight: 1}")
	taught := runText(t, twoNets, specialist, "models.second.distill={from: first, weight: 1}")
	if accuracy := blind.mean("model:second", "accuracy"); !(accuracy < 0.6) {
		t.Errorf("with a teacher that knows one class, the student has %v", accuracy)
	}
	if student, teacher := taught.mean("model:second", "accuracy"), taught.mean("model:first", "accuracy"); !(teacher > 0.85 && student > teacher-0.05) {
		t.Errorf("the student has %v, and its teacher %v", student, teacher)
	}
}

func TestEveryLossTrainsWithEverySetting(t *testing.T) {
	methods := config.Methods()
	o := runText(t, twoNets, "cascade=", "expert={kind: groups, accuracy: {0: 0.6, 1: 1}}",
		"defer={model: second, methods: ["+strings.Join(methods, ", ")+"]}", "models.second.start_from=first", "models.second.distill=first",
		"models.second.train={label_smoothing: 0.1, mixup: 0.2, clip_norm: 1, patience: 2, freeze: hidden.0, micro_batch: 30}")
	for _, method := range methods {
		if area := o.mean(method, "area"); !(area > 0.7) {
			t.Errorf("%s has the area %v", method, area)
		}
	}
}

func TestTrainingSettingsThatCannotWorkAreRefused(t *testing.T) {
	for want, overrides := range map[string][]string{
		"first -> second -> first":     {"models.first.distill=second", "models.second.start_from=first"},
		`unknown model "frist"`:        {"models.second.distill=frist"},
		"another architecture":         {"models.second.start_from=first", "models.second.hidden=[9]"},
		"not both":                     {"models.second.start_from=first", "models.second.weights=w.safetensors"},
		"first is only predictions":    {"models.second.distill=first", "models.first={predictions: p.npy}"},
		`unknown layer "hiden"`:        {"train.freeze=hiden"},
		"leaves nothing to train":      {"train.freeze=[backbone, fc]"},
		"stopping early needs held-ou": {"train.patience=2", "data.holdout=0"},
		"must be below 1":              {"train.label_smoothing=1"},
	} {
		sweep, err := config.Load(config.Source{Name: "sweep.yaml", Text: []byte(twoNets)}, overrides)
		if err == nil {
			_, err = planner.New(t.Context(), sweep, planner.Options{Device: job.CPU})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", overrides, err, want)
		}
	}
}

func TestResNet50SaysWhichItIs(t *testing.T) {
	o := runText(t, twoNets, "data={source: glyphs, glyphs: {train: 20, test: 10}}", "train.epochs=1", "models.second={arch: resnet50, width: 1}")
	if !o.warned("torchvision's ResNet-50 is resnet50_imagenet") {
		t.Errorf("the warnings are %q", o.plan.Warnings)
	}
}
