package source

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/split"
	"handoff/internal/dataset/synth"
	"handoff/internal/fault"
	"handoff/internal/format/limit"
	"handoff/internal/pipeline/yamltree"
)

// Settings is the data section of a config.
type Settings struct {
	Files
	split.Settings
}

// Files is the settings that say what to read. The tag for lists the sources that a setting
// applies to, where that is not all of them.
type Files struct {
	Source   string  `yaml:"source" enum:"mnist,fashion-mnist,cifar10,cifar100,chexpert,folder,npy,csv,labels,log,glyphs,gaussians"`
	Path     string  `yaml:"path" path:"true" for:"mnist fashion-mnist cifar10 cifar100 chexpert folder npy csv labels log"`
	TestPath string  `yaml:"test_path" path:"true" for:"csv log"`
	Classes  Classes `yaml:"classes" for:"npy csv labels log"`

	// Columns of a table.
	Header      []string `yaml:"header" for:"csv labels log"`         // the names of the columns, if the file has none
	Label       []string `yaml:"label" for:"csv labels chexpert log"` // one for each task
	Text        string   `yaml:"text" for:"csv log"`
	Image       string   `yaml:"image" for:"csv"`
	Features    []string `yaml:"features" for:"csv log"`
	Categorical []string `yaml:"categorical" for:"csv log"`
	Ignore      []string `yaml:"ignore" for:"csv"`
	Group       string   `yaml:"group" for:"csv labels chexpert log"`
	SplitBy     string   `yaml:"split_by" for:"csv labels log"`
	Answers     []string `yaml:"answers"`     // one for each task; also picks columns of AnswersFile
	Votes       []string `yaml:"votes"`       // one for each class; also picks columns of VotesFile
	NoisyLabel  []string `yaml:"noisy_label"` // one for each task; also picks columns of NoisyLabels
	Delimiter   string   `yaml:"delimiter" enum:"comma,semicolon,tab,pipe"`
	Decimal     string   `yaml:"decimal" enum:"point,comma"`

	// Columns of a log.
	ID             string `yaml:"id" for:"csv labels log"`
	LabelFrom      string `yaml:"label_from" for:"log"` // the model whose answers stand in for labels
	SkipIncomplete bool   `yaml:"skip_incomplete" for:"csv labels log"`
	LogUse         LogUse `yaml:"-"`

	// Side files, with a row for each row of the data, of its training file or of its test file.
	AnswersFile string `yaml:"answers_file" path:"true"`
	VotesFile   string `yaml:"votes_file" path:"true"`
	GroupFile   string `yaml:"group_file" path:"true"`
	NoisyLabels string `yaml:"noisy_labels" path:"true"`
	FileRows    string `yaml:"file_rows" enum:"train,test"` // which, when the two are equally many

	ImageSize      int        `yaml:"image_size" min:"1" max:"4096"`
	CenterCrop     float64    `yaml:"center_crop" min:"0.25" max:"1"`
	Channels       int        `yaml:"channels" min:"1" max:"3"`
	Normalize      *Normalize `yaml:"normalize"`
	PixelRange     []float64  `yaml:"pixel_range" min:"-1e30" max:"1e30" for:"folder csv chexpert npy"`
	ImageRoot      string     `yaml:"image_root" path:"true" for:"csv"`
	SkipUnreadable bool       `yaml:"skip_unreadable" for:"folder csv chexpert"`

	Standardize *bool  `yaml:"standardize" for:"npy csv gaussians log"`
	Vocabulary  int    `yaml:"vocabulary" min:"1" max:"10000000" for:"csv log"`
	MaxTokens   int    `yaml:"max_tokens" min:"1" max:"100000" for:"csv log"`
	GloVe       string `yaml:"glove" path:"true" for:"csv log"`

	Guide    Guide      `yaml:"-"`
	Recorded []Recorded `yaml:"-" json:",omitempty"`

	Glyphs    *synth.Glyphs    `yaml:"glyphs" for:"glyphs"`
	Gaussians *synth.Gaussians `yaml:"gaussians" for:"gaussians"`
}

// Guide is what imported predictions tell of a file of labels, which alone may not show every class,
// or whether its first line is a header.
type Guide struct {
	Rows    int
	Classes int      // 0 if their shape does not tell
	Names   []string // the classes that their header names, if it does
	// HasColumnsFor reports whether the predictions have a column for each of more classes than Classes
	// says, as when one column is named unlike the others. It must be set if Classes is.
	HasColumnsFor func(classes []string) bool `json:"-"`
}

// DecimalMark returns the setting decimal as table.Options takes it.
func (f Files) DecimalMark() rune { return map[string]rune{"point": '.', "comma": ','}[f.Decimal] }

// Validate checks that the settings suit the source and one another.
func (s Settings) Validate() error {
	if s.Source == "" {
		field, _ := reflect.TypeFor[Files]().FieldByName("Source")
		return fault.Setting("source", "is required. Allowed: %s", strings.ReplaceAll(field.Tag.Get("enum"), ",", ", "))
	}
	for _, f := range yamltree.Fields(reflect.TypeFor[Files]()) {
		sources := strings.Fields(f.Tag.Get("for"))
		if len(sources) > 0 && !slices.Contains(sources, s.Source) && !reflect.ValueOf(s.Files).FieldByIndex(f.Index).IsZero() {
			return fault.Setting(f.Key, "does not apply to source %s, only to %s", s.Source, strings.Join(sources, ", "))
		}
	}
	hasColumns := slices.Contains([]string{"csv", "labels", "chexpert", Log}, s.Source)
	hasFeatures := len(s.Features)+len(s.Categorical)+len(s.Ignore) > 0
	for _, check := range []struct {
		wrong        bool
		key, problem string
	}{
		{s.Path == "" && (hasColumns || s.Source == "folder" || s.Source == "npy"), "path", "is required for source " + s.Source},
		{s.Text != "" && s.Image != "", "image", "give text or image, not both"},
		{s.LabelFrom != "" && s.Label != nil, "label_from", "give label or label_from, not both"},
		{hasFeatures && s.Text+s.Image != "" && (s.Source != Log || s.LogUse.Examples), "features", "cannot be combined with a text or image column"},
		{s.Text == "" && (s.GloVe != "" || s.Vocabulary+s.MaxTokens > 0), "text", "is required by glove, vocabulary and max_tokens"},
		{s.Image == "" && s.ImageRoot != "", "image", "is required by image_root"},
		{s.Source == "csv" && s.Image == "" && s.SkipUnreadable, "image", "is required by skip_unreadable"},
		{slices.ContainsFunc(slices.Concat(s.Features, s.Categorical), among(s.Ignore)),
			"ignore", "names a column that features or categorical names too"},
		{len(s.PixelRange) > 2 || s.pixelRange().Black >= s.pixelRange().White,
			"pixel_range", "must be the value for black and a greater one for white, such as [0, 4095]"},
		{s.Channels == 2, "channels", "must be 1 or 3"},
		{s.Group != "" && s.GroupFile != "", "group_file", "give group or group_file, not both"},
		{!hasColumns && len(s.Answers) > 0 && s.AnswersFile == "", "answers", "names a column, and this source has none; give answers_file"},
		{!hasColumns && len(s.NoisyLabel) > 0 && s.NoisyLabels == "", "noisy_label", "names a column, and this source has none; give noisy_labels"},
		{!hasColumns && len(s.Votes) > 0 && s.VotesFile == "", "votes", "names columns, and this source has none; give votes_file"},
	} {
		if check.wrong {
			return fault.Setting(check.key, "%s", check.problem)
		}
	}
	return nil
}

// Classes declares the classes in order: by their names, or by their number.
type Classes []string

// Numbered returns the classes 0 to n - 1.
func Numbered(n int) Classes {
	names := make(Classes, n)
	for class := range names {
		names[class] = strconv.Itoa(class)
	}
	return names
}

// KeepsSpelling implements yamltree.Spelt.
func (Classes) KeepsSpelling() {}

// UnmarshalSetting reads a number of classes or a list of names.
func (c *Classes) UnmarshalSetting(v any) error {
	if n, ok := v.(int64); ok && n >= 2 && n <= limit.Classes {
		*c = Numbered(int(n))
		return nil
	}
	names, _ := v.([]any)
	if len(names) < 2 || len(names) > limit.Classes {
		return fmt.Errorf("must be a number of classes from 2 to %d, or a list of their names", limit.Classes)
	}
	*c = nil
	seen := map[string]bool{}
	for _, item := range names {
		name := fmt.Sprint(item)
		if item == nil || seen[dataset.Fold(name)] {
			return errors.New("must list distinct names")
		}
		seen[dataset.Fold(name)] = true
		*c = append(*c, name)
	}
	return nil
}

// Normalize is the mean and standard deviation of each channel, for pixels from 0 to 1.
type Normalize struct {
	Preset string    `yaml:"preset" enum:"imagenet,none"`
	Mean   []float64 `yaml:"mean" min:"-1e6" max:"1e6"`
	Std    []float64 `yaml:"std" min:"1e-6" max:"1e6"`
}

// ShorthandKey lets a preset stand for the whole setting.
func (Normalize) ShorthandKey() string { return "preset" }

// Validate checks that the setting is given in exactly one way.
func (n Normalize) Validate() error {
	if hasMean, hasStd := len(n.Mean) > 0, len(n.Std) > 0; hasMean != hasStd || hasMean == (n.Preset != "") {
		return errors.New("must be imagenet, none, or both mean and std")
	}
	return nil
}
