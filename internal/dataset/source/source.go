// Package source opens the data that a config names, checks it, and plans the uploads and jobs that
// carry it to the workers. It is the only code that reads the user's data files.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/join"
	"handoff/internal/dataset/prepare"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/dataset/split"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// Options says how to open sources.
type Options struct {
	// AllowAbsent gives a placeholder for data that is not here, and downloads nothing.
	AllowAbsent bool
	// CacheDir holds downloads and fingerprints. It defaults to $HANDOFF_CACHE, and then to the
	// folder handoff in the user's cache.
	CacheDir string
	// Mirror is a URL with a folder for each named set, to download from in place of the set's
	// home. It defaults to $HANDOFF_MIRROR.
	Mirror string
	// Log hears of slow work, such as a download. It may be nil.
	Log *slog.Logger
}

// Opener opens sources, and reads the files of each only once. It is not safe for concurrent use.
type Opener struct {
	options Options
	read    map[string]*contents
}

// NewOpener returns an opener that has read nothing yet.
func NewOpener(options Options) *Opener {
	if options.CacheDir = cmp.Or(options.CacheDir, os.Getenv("HANDOFF_CACHE")); options.CacheDir == "" {
		dir, err := os.UserCacheDir()
		if err != nil {
			dir = ".cache" // there is no home, as in some containers
		}
		options.CacheDir = filepath.Join(dir, "handoff")
	}
	options.Mirror = cmp.Or(options.Mirror, os.Getenv("HANDOFF_MIRROR"))
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	return &Opener{options: options, read: map[string]*contents{}}
}

// Source is data that has been checked, with the settings that split it.
type Source struct {
	Info     dataset.Info
	Sizes    split.Sizes
	Notes    []string // how files were read
	LeftOut  []string // the rows that lack something, which may be too many for a terminal
	Warnings []string
	// Focus is the classes that have label noise, or else those in the head of a long tail.
	Focus []int
	// HoldoutFromTest says that the held-out rows are not from the training file.
	HoldoutFromTest bool
	// TestFromTrain says that the test rows are drawn from the training file, and Borrows that some rows
	// of the test file are given up to the other splits.
	TestFromTrain, Borrows bool

	contents *contents
	spec     split.Spec
}

// Known is what the data says of the rows of one of its files.
type Known struct {
	Labels []int32 // rows x tasks
	IDs    join.IDs
	Key    string // differs if they do, and is empty if the data is absent
}

// Known returns what is known of the rows of the test file, or else of the training file.
func (s *Source) Known(test bool) Known {
	c := s.contents
	switch {
	case s.Info.Placeholder:
		return Known{}
	case c.redraw != nil || len(s.Info.Classes) == 0:
		return Known{Key: c.key}
	}
	at, key := s.Info.TrainRows*len(s.Info.Tasks), fmt.Sprint(c.key, test)
	if test {
		return Known{c.labels.Clean[at:], c.ids[1], key}
	}
	return Known{c.labels.Clean[:at], c.ids[0], key}
}

// contents is what the files of a source hold.
type contents struct {
	labels      split.Labels
	sides       dataset.SideColumns
	recorded    map[string]dataset.SideColumns // by expert
	description preprocess.Description
	parts       []part
	vectors     *job.Upload
	ids         [2]join.IDs // of the training file and of the test file
	notes       []string
	leftOut     []string
	warnings    []string
	testShare   float64 // the source's own default for test_size, if it has one
	// redraw, if set, gives the contents for a seed.
	redraw func(seed int64) *contents

	// trainingExamples, if set, returns all that decides the examples of the training file.
	trainingExamples func() any

	key, labelsKey, sidesKey string
	trainingFile             trainingFile
}

// part is some of the examples: an upload, a prepare job, or the one and then the other.
type part struct {
	upload  *job.Upload
	prepare *prepare.Spec
}

// newContents starts the contents of a source that has one task.
func newContents(classes []string, train, test []int32) *contents {
	info := dataset.Info{Classes: classes, Tasks: []string{""}, TrainRows: len(train), TestRows: len(test)}
	return &contents{labels: split.Labels{Info: info, Clean: append(train[:len(train):len(train)], test...)}}
}

func (c *contents) warn(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

// noteFile says how a file was read.
func (c *contents) noteFile(path, what string, rows int, remarks ...string) {
	text := fmt.Sprintf("%s was read as %s: %d rows", filepath.Base(path), what, rows)
	c.notes = append(c.notes, strings.Join(append([]string{text}, slices.DeleteFunc(remarks, func(r string) bool { return r == "" })...), "; "))
}

// seal fingerprints the labels and the side columns, which must not change after it.
func (c *contents) seal() *contents {
	c.description.Version = preprocess.Version
	c.labelsKey, c.sidesKey = uploadKey("labels", c.labels), uploadKey("columns", c.sides)
	return c
}

// uploadKey fingerprints an upload. Its version rises when the same content is packed otherwise.
func uploadKey(kind string, content ...any) string {
	const version = 1
	return fingerprint.Of("upload", version, kind, content)
}

// Open reads and checks the data, downloading it if need be. An error that blames a setting names
// it from within the data section.
func (o *Opener) Open(ctx context.Context, s Settings) (*Source, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	key := fingerprint.Of(s.Files)
	c := o.read[key]
	if c == nil {
		var err error
		if c, err = (reader{s.Files, o.options, ctx.Err}).read(ctx); err != nil {
			return nil, err
		}
		c.key, o.read[key] = key, c.seal()
	}
	info := c.labels.Info
	info.Input, info.Sides = c.description.Input, c.sides.Sides()
	if s.TestSize == nil && c.testShare > 0 {
		s.TestSize = &split.Size{Fraction: c.testShare}
	}
	spec, sizes, err := s.Resolve(info)
	if err != nil {
		return nil, err
	}
	if err := s.checkCorruption(&c.labels, spec, sizes); err != nil {
		return nil, err
	}
	if spec.Noise == nil && spec.Tail == nil && c.labels.Noisy == nil {
		spec.CorruptHoldout, spec.CorruptTest = false, false // they change nothing, and so no key
	}
	spec.Preprocess = c.description
	src := &Source{Info: info, Sizes: sizes, HoldoutFromTest: spec.FromTest, contents: c, spec: spec}
	src.Notes, src.LeftOut, src.Warnings = c.notes, c.leftOut, c.warnings
	src.TestFromTrain, src.Borrows = spec.Test > 0, spec.Test == 0 && spec.Borrow > 0
	if spec.Noise != nil {
		src.Focus = spec.Noise.Classes
	} else if spec.Tail != nil {
		src.Focus = spec.Tail.Head
	}
	if c.labels.Units != nil || spec.Tail != nil { // only a trial shows whether a split ends up empty
		_, err = src.Preview(0)
	}
	return src, err
}

// checkCorruption refuses noise or a long tail that would reach none of the rows that it is meant for.
func (s Settings) checkCorruption(labels *split.Labels, spec split.Spec, sizes split.Sizes) error {
	info := labels.Info
	if info.Placeholder {
		return nil
	}
	if sizes.Train == 0 {
		switch {
		case spec.Tail != nil:
			return fault.Setting("long_tail", "thins the training rows, and the data has none")
		case len(s.Corrupt) == 0 && (spec.Noise != nil || labels.Noisy != nil):
			return fault.Setting("", "the noise is for training rows, and the data has none; name other splits with corrupt")
		}
	}
	fromTestFile := spec.Test == 0 && (spec.CorruptTest || spec.CorruptHoldout && spec.FromTest)
	if fromTestFile && labels.Noisy != nil && s.LabelNoise == nil && s.LongTail == nil &&
		slices.Max(labels.Noisy[info.TrainRows*len(info.Tasks):]) == dataset.Missing {
		return fault.Setting("corrupt", "names rows of the test file, which have no noisy labels; give noisy_labels a file that covers all rows, or set test_from: train")
	}
	return nil
}

// reader reads the files of one source.
type reader struct {
	Files
	options Options
	stop    func() error // tells of a cancelled command
}

func (r reader) read(ctx context.Context) (*contents, error) {
	if key, path := r.firstAbsent(); key != "" {
		if r.options.AllowAbsent {
			return r.placeholder(path)
		}
		return nil, fault.Setting(key, "%s does not exist", path)
	}
	read := map[string]func(context.Context) (*contents, error){
		"mnist": r.readNamed, "fashion-mnist": r.readNamed, "cifar10": r.readNamed, "cifar100": r.readNamed,
		"chexpert": r.readCheXpert, "folder": r.readFolder, "npy": r.readArrays, "csv": r.readCSV,
		"labels": r.readLabels, Log: r.readLog, "glyphs": r.readGlyphs, "gaussians": r.readGaussians,
	}[r.Source]
	if read == nil {
		return nil, fault.Setting("source", "%q is not a source", r.Source)
	}
	c, err := read(ctx)
	if err == nil && !c.labels.Info.Placeholder {
		err = errors.Join(r.checkKind(c.description), r.readSideFiles(c), r.readRecorded(c, nil))
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return c, fault.Input(err)
}

// firstAbsent returns the first setting whose file is not there. Named sets see to their own path.
func (r reader) firstAbsent() (key, path string) {
	_, named := namedSets()[r.Source]
	for _, file := range [][2]string{
		{"path", r.Path}, {"test_path", r.TestPath}, {"image_root", r.ImageRoot}, {"glove", r.GloVe},
		{"answers_file", r.AnswersFile}, {"votes_file", r.VotesFile}, {"group_file", r.GroupFile}, {"noisy_labels", r.NoisyLabels},
	} {
		if file[1] != "" && !exists(file[1]) && (!named || file[0] != "path") {
			return file[0], file[1]
		}
	}
	for _, e := range r.Recorded {
		if e.File != "" && !exists(e.File) {
			return e.Key + ".file", e.File
		}
	}
	return "", ""
}

func (r reader) checkKind(d preprocess.Description) error {
	kind := d.Input.Kind
	if len(r.PixelRange) > 0 && d.PixelRange == nil {
		return fault.Setting("pixel_range", "is for images of more than 8 bits, and this data has none")
	}
	if kind != dataset.Image && (r.ImageSize+r.Channels > 0 || r.CenterCrop > 0 || r.Normalize != nil) {
		return fault.Setting("", "image_size, center_crop, channels and normalize are for images, and this data has none")
	}
	if kind != dataset.Features && r.Standardize != nil {
		return fault.Setting("standardize", "is for numeric features, and this data has none")
	}
	return nil
}

func (r reader) fingerprints() string { return filepath.Join(r.options.CacheDir, "fingerprints") }

func exists(name string) bool {
	path, _ := npy.SplitName(name)
	_, err := os.Stat(path)
	return !errors.Is(err, os.ErrNotExist)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// findIn returns the first of names that is in dir, as a path, or "". An entry of dir itself may differ
// in letter case, as Test does from test.
func findIn(dir string, names ...string) string {
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	entries, _ := os.ReadDir(dir) // what cannot be listed has none
	for _, name := range names {
		if at := slices.IndexFunc(entries, func(e os.DirEntry) bool { return strings.EqualFold(e.Name(), name) }); at >= 0 {
			return filepath.Join(dir, entries[at].Name())
		}
	}
	return ""
}
