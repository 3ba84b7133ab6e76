package bundle

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"io"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/fault"
	"handoff/internal/nn/cpu"
)

func fixture(name string) string { return filepath.Join("testdata", "version-1", name) }

// The files in testdata were written by the release that brought in their version. They are never made
// anew: every later release must open them, and decide as it did.
var fixtures = []struct{ dir, bundle, input, decisions string }{
	{"version-1", "cascade.zip", "patients.csv", "cascade.csv"},
	{"version-1", "defer.zip", "patients.csv", "defer.csv"},
	{"version-1", "images.zip", "images.npy", "images.csv"},
	{"version-1", "imported.zip", "logits.csv", "imported.csv"},
	{"version-2", "chain.zip", "calls.jsonl", "chain.csv"},
	{"version-2", "trained.zip", "calls.jsonl", "trained.csv"},
	{"version-2", "router.zip", "calls.jsonl", "router.csv"},
	{"version-2", "lsh.zip", "patients.csv", "lsh.csv"},
}

func TestStoredBundlesDecideAsTheyDid(t *testing.T) {
	t.Chdir(fixture(""))
	for _, f := range fixtures {
		t.Chdir(filepath.Join("..", f.dir))
		b, err := Open(f.bundle)
		if err != nil {
			t.Fatal(err)
		}
		var printed bytes.Buffer
		if err := b.CSVWriter(&printed)(predict(t, b, Options{}, f.input)); err != nil {
			t.Fatal(err)
		}
		got, _ := csv.NewReader(bytes.NewReader(printed.Bytes())).ReadAll()
		want, err := csv.NewReader(bytes.NewReader(readFile(t, f.decisions))).ReadAll()
		if err != nil || !slices.EqualFunc(slices.Concat(got...), slices.Concat(want...), sameCell) {
			t.Errorf("%s gave (%v):\n%s", f.bundle, err, &printed)
		}
	}
}

// sameCell allows for the rounding of another processor.
func sameCell(a, b string) bool {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return a == b || errX == nil && errY == nil && math.Abs(x-y) < 1e-4
}

func unzip(t testing.TB, path string) map[string][]byte {
	t.Helper()
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	files := map[string][]byte{}
	for _, f := range archive.File {
		if files[f.Name], err = unpack(f); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func rezip(files map[string][]byte, method uint16) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, data := range files {
		w, _ := archive.CreateHeader(&zip.FileHeader{Name: name, Method: method})
		_, _ = w.Write(data)
	}
	_ = archive.Close()
	return out.Bytes()
}

func TestDamageIsRefused(t *testing.T) {
	whole, files := readFile(t, fixture("cascade.zip")), unzip(t, fixture("cascade.zip"))
	with := func(name string, data []byte) []byte {
		changed := maps.Clone(files)
		changed[name] = data
		return rezip(changed, zip.Deflate)
	}
	edit := func(from, to string) []byte {
		return with(manifestFile, bytes.Replace(files[manifestFile], []byte(from), []byte(to), 1))
	}
	flipped := slices.Clone(whole)
	flipped[bytes.Index(whole, files["model-0.safetensors"])+len(files["model-0.safetensors"])-1] ^= 1
	for says, data := range map[string][]byte{
		"is not a bundle":         []byte("a,b\n"),
		"cut short":               whole[:len(whole)/2],
		"checksum":                flipped,
		"times its size":          with("padding", make([]byte, 1<<24)),
		"of version 3":            edit(`"version": 1`, `"version": 3`),
		"from a later release":    edit(`"classes"`, `"quorum": 2, "classes"`),
		`"../../x" is missing`:    edit("model-0.safetensors", "../../x"),
		"cannot apply":            edit(`"rule": "diff-prob"`, `"rule": "oracle-prob"`),
		"has no model":            edit(`"model": 0`, `"model": 9`),
		"does not fit the bundle": with("model-0.safetensors", files["rule-0-task-0.safetensors"]),
		"is not a safetensors":    with("model-1.safetensors", nil),
		"has no threshold":        edit(`"certified"`, `"threshold": null, "certified"`),
		"has version 7":           edit("{\n    \"version\": 1", `{"version": 7`),
	} {
		_, err := Open(datatest.Write(t, filepath.Join(t.TempDir(), "b.zip"), data))
		if !fault.IsInput(err) || !strings.Contains(err.Error(), says) || !strings.Contains(err.Error(), "b.zip") {
			t.Errorf("got %v, want an input error that says %q", err, says)
		}
	}
}

func TestUserTextStaysText(t *testing.T) {
	decisions := []Decision{
		{Input: "=cmd.png", Stage: "@small", Answered: true, Answer: "+cat,\"x\"", Confidence: 0.5, Score: -0.5},
		{Input: "b.png", Stage: "expert", Deferred: true, Score: math.Inf(1), theExpert: true},
	}
	var asCSV, asJSON bytes.Buffer
	write := (&Bundle{Manifest: Manifest{Tasks: []string{""}}}).CSVWriter(&asCSV)
	if write(decisions[:1]) != nil || write(decisions[1:]) != nil || JSONWriter(&asJSON)(decisions) != nil {
		t.Fatal("writing failed")
	}
	want := "input,answer,confidence,stage,action,deferred,score\n" +
		"'=cmd.png,\"'+cat,\"\"x\"\"\",0.5,'@small,answer,false,-0.5\n" +
		"b.png,,,expert,ask the expert,true,inf\n"
	if asCSV.String() != want {
		t.Errorf("got:\n%swant:\n%s", &asCSV, want)
	}
	for line := range bytes.Lines(asJSON.Bytes()) {
		if !json.Valid(line) {
			t.Errorf("%s is not JSON", line)
		}
	}
}

// contents is a fixture taken apart, so that it can be changed behind the archive's sums.
type contents struct {
	files            map[string][]byte
	manifest, header []byte // the latter of the first network, if there is one
	tensors          []byte
	input            string
}

const firstWeights = "model-0.safetensors"

func fixtureContents(t testing.TB) []contents {
	var all []contents
	for _, f := range fixtures {
		c := contents{files: unzip(t, filepath.Join("testdata", f.dir, f.bundle)), input: filepath.Join("testdata", f.dir, f.input)}
		if c.manifest = c.files[manifestFile]; c.files[firstWeights] != nil {
			file := c.files[firstWeights]
			end := 8 + binary.LittleEndian.Uint64(file)
			c.header, c.tensors = file[8:end], file[end:]
		}
		all = append(all, c)
	}
	return all
}

// checkSurvives holds that a changed bundle is refused, or predicts, or refuses its input.
func (c contents) checkSurvives(t *testing.T, manifest, header []byte) {
	files := maps.Clone(c.files)
	files[manifestFile] = manifest
	files[firstWeights] = slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, c.tensors)
	b, err := decode(rezip(files, zip.Store))
	if err != nil {
		return
	}
	err = b.Predict(t.Context(), []string{c.input}, Options{Backend: cpu.Backend{Threads: 1}}, JSONWriter(io.Discard))
	if err != nil && !fault.IsInput(err) {
		t.Fatalf("%v, from:\n%s\n%s", err, manifest, header)
	}
}

// Each number takes each odd value, in the manifest and the network's description alike, so that
// they still agree.
func TestNoNumberInABundleCausesACrash(t *testing.T) {
	field := regexp.MustCompile(`"(\w+)\\?": ?(\[\s*)?-?[\d.e-]+`)
	for _, c := range fixtureContents(t) {
		keys := map[string]bool{}
		for _, match := range field.FindAllSubmatch(slices.Concat(c.manifest, c.header), -1) {
			keys[string(match[1])] = true
		}
		for key := range keys {
			of := regexp.MustCompile(`("` + key + `\\?": ?(?:\[\s*)?)-?[\d.e-]+`)
			for _, value := range []string{"-1", "0", "1", "2", "5", "4000000000", "9223372036854775807", "1e-320", "null"} {
				with := []byte("${1}" + value)
				c.checkSurvives(t, of.ReplaceAll(c.manifest, with), of.ReplaceAll(c.header, with))
			}
		}
	}
}

func FuzzContents(f *testing.F) {
	all := fixtureContents(f)
	for i, c := range all {
		f.Add(uint8(i), c.manifest, c.header)
	}
	f.Fuzz(func(t *testing.T, which uint8, manifest, header []byte) {
		all[int(which)%len(all)].checkSurvives(t, manifest, header)
	})
}

func FuzzArchive(f *testing.F) {
	f.Add(readFile(f, fixture("imported.zip")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, err := decode(data); err == nil && b.check() != nil {
			t.Fatal("opened a bundle that fails its check")
		}
	})
}

func FuzzLog(f *testing.F) {
	var bundles []*Bundle
	for _, name := range []string{"chain.zip", "trained.zip", "router.zip", "lsh.zip"} {
		b, err := Open(filepath.Join("testdata", "version-2", name))
		if err != nil {
			f.Fatal(err)
		}
		bundles = append(bundles, b)
	}
	first, _, _ := bytes.Cut(readFile(f, filepath.Join("testdata", "version-2", "calls.jsonl")), []byte("\n"))
	for i := range bundles {
		f.Add(uint8(i), first)
		f.Add(uint8(i), []byte(`{"x": 1, "y": null, "site": "a", "prompt": "", "tiny": {"probabilities": [1, 0]}}`))
		f.Add(uint8(i), []byte("x,y,site,prompt,tiny.probabilities,tiny.uncertainty\n1,2,a,b,\"[1,0,0]\",1\n,,,,,\n"))
	}
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		options := Options{Backend: cpu.Backend{Threads: 1}, Stdin: bytes.NewReader(input)}
		if err := bundles[int(which)%len(bundles)].Predict(t.Context(), []string{"-"}, options, JSONWriter(io.Discard)); err != nil && !fault.IsInput(err) {
			t.Fatal(err)
		}
	})
}
