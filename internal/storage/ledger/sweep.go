package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
)

// The objects of a sweep.
const (
	sweepFile    = "sweep.json"
	graphFile    = "graph.json"
	readyFile    = "ready.json"
	openedFile   = "opened.json" // these three follow a round's number
	cancelFile   = "cancelled.json"
	summaryFile  = "ended.json"
	sweepsFolder = "sweeps"
)

// ErrNoSweep is wrapped by the error of FindSweep when it finds none.
var ErrNoSweep = errors.New("no sweep")

var sweepID = regexp.MustCompile(`^\d{8}-\d{6}-[0-9a-f]{6}$`)

// Sweep is what is known of a sweep without reading its graph.
type Sweep struct {
	ID      string       `json:"id"`
	Name    string       `json:"name"`
	Created time.Time    `json:"created"`
	Release string       `json:"release,omitempty"`
	Jobs    int          `json:"jobs"`
	Devices []job.Device `json:"devices,omitempty"` // the classes that its base models need
}

// Control is where a sweep stands, as far as the names of its objects tell.
type Control struct {
	ID        string
	Ready     bool // its uploads have arrived
	Round     int  // 0 at first; each retry opens the next, with fresh failure budgets
	Cancelled bool // in this round
	Ended     bool // in this round: nothing more can run
}

// Active reports whether the sweep's jobs should run.
func (c Control) Active() bool { return c.Ready && !c.Cancelled && !c.Ended }

type readyRecord struct {
	Cached []int `json:"cached"` // positions in the graph's nodes
}

func sweepName(id, file string) string { return path.Join(sweepsFolder, id, file) }

func roundName(id string, round int, file string) string {
	return sweepName(id, strconv.Itoa(round)+"."+file)
}

// Keys lists the keys of a graph's nodes, and then those of its uploads.
func Keys(g job.Graph) []string {
	keys := make([]string, 0, len(g.Nodes)+len(g.Uploads))
	for _, node := range g.Nodes {
		keys = append(keys, node.Key)
	}
	for _, upload := range g.Uploads {
		keys = append(keys, upload.Key)
	}
	return keys
}

// checkGraph makes sure that keys can name objects, and that the jobs can run in their order.
func checkGraph(g job.Graph) error {
	seen := make(map[string]bool, len(g.Nodes))
	for _, upload := range g.Uploads {
		if !isKey(upload.Key) || seen[upload.Key] {
			return fmt.Errorf("the key of %s is not a SHA-256 digest of its own", upload.Label)
		}
		seen[upload.Key] = true
	}
	for _, node := range g.Nodes {
		for name, key := range node.Job.Inputs {
			if !seen[key] {
				return fmt.Errorf("input %s of %s is not an earlier job or an upload", name, node.Label)
			}
		}
		if !isKey(node.Key) || seen[node.Key] {
			return fmt.Errorf("the key of %s is not a SHA-256 digest of its own", node.Label)
		}
		seen[node.Key] = true
	}
	return nil
}

// Record stores a new sweep. From then on gc keeps all that it needs, but nothing runs until MarkReady.
func (l *Ledger) Record(ctx context.Context, g job.Graph, release string) (Sweep, error) {
	if err := checkGraph(g); err != nil {
		return Sweep{}, fmt.Errorf("recording sweep %s: %w", g.Name, err)
	}
	// IDs sort by time, to a 256th of a second.
	now := time.Now().UTC()
	id := fmt.Sprintf("%s-%02x%s", now.Format("20060102-150405"), now.Nanosecond()/(1e9/256), randomHex(2))
	sweep := Sweep{ID: id, Name: g.Name, Created: now, Release: release, Jobs: len(g.Nodes)}
	for _, node := range g.Nodes {
		if device := node.Job.Device; device != job.Light && !slices.Contains(sweep.Devices, device) {
			sweep.Devices = append(sweep.Devices, device)
		}
	}
	if err := l.createOwn(ctx, sweepName(id, graphFile), g); err != nil {
		return Sweep{}, err
	}
	if err := l.createOwn(ctx, sweepName(id, sweepFile), sweep); err != nil {
		return Sweep{}, err
	}
	return sweep, l.awaitCollectors(ctx, sweepName(id, sweepFile))
}

// MarkReady lets a sweep run. Cached holds the positions of the nodes that had finished before it.
func (l *Ledger) MarkReady(ctx context.Context, id string, cached []int) error {
	return l.ensureJSON(ctx, sweepName(id, readyFile), readyRecord{Cached: cached})
}

// Cached returns the set of positions that MarkReady was given, which is empty before that.
func (l *Ledger) Cached(ctx context.Context, id string) (map[int]bool, error) {
	var record readyRecord
	if err := l.getJSON(ctx, sweepName(id, readyFile), &record); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	cached := make(map[int]bool, len(record.Cached))
	for _, i := range record.Cached {
		cached[i] = true
	}
	return cached, nil
}

// Sweep returns the record of the sweep with this ID.
func (l *Ledger) Sweep(ctx context.Context, id string) (Sweep, error) {
	var sweep Sweep
	err := l.getJSON(ctx, sweepName(id, sweepFile), &sweep)
	sweep.ID = id
	return sweep, err
}

// Graph returns a sweep's jobs. Its uploads have no Pack.
func (l *Ledger) Graph(ctx context.Context, id string) (job.Graph, error) {
	var g job.Graph
	if err := l.getJSON(ctx, sweepName(id, graphFile), &g); err != nil {
		return job.Graph{}, err
	}
	if err := checkGraph(g); err != nil {
		return job.Graph{}, fmt.Errorf("the graph of sweep %s is %w: %w", id, storage.ErrDamaged, err)
	}
	return g, nil
}

// FindSweep returns the sweep with this ID, or else the newest with this name.
func (l *Ledger) FindSweep(ctx context.Context, idOrName string) (Sweep, error) {
	if err := l.MustExist(); err != nil {
		return Sweep{}, err
	}
	if sweepID.MatchString(idOrName) {
		if sweep, err := l.Sweep(ctx, idOrName); !errors.Is(err, fs.ErrNotExist) {
			return sweep, err
		}
	}
	controls, err := l.Controls(ctx)
	if err != nil {
		return Sweep{}, err
	}
	for _, control := range slices.Backward(controls) {
		sweep, err := l.Sweep(ctx, control.ID)
		if err != nil && !isAnswer(err) || err == nil && sweep.Name == idOrName {
			return sweep, err
		}
	}
	return Sweep{}, fault.Inputf("the store %s has %w with the ID or name %q; 'handoff status' lists them",
		l.Location(), ErrNoSweep, idOrName)
}

// Controls lists every sweep, oldest first, with one request.
func (l *Ledger) Controls(ctx context.Context) ([]Control, error) {
	objects, err := fetch(ctx, l, l.store.List, sweepsFolder)
	return parseControls(objects), err
}

// Control says where one sweep stands. It returns [fs.ErrNotExist] if the sweep has been removed.
func (l *Ledger) Control(ctx context.Context, id string) (Control, error) {
	objects, err := fetch(ctx, l, l.store.List, sweepName(id, ""))
	if err != nil {
		return Control{}, err
	}
	controls := parseControls(objects)
	if len(controls) == 0 {
		return Control{}, fmt.Errorf("sweep %s has been removed: %w", id, fs.ErrNotExist)
	}
	return controls[0], nil
}

func parseControls(objects []storage.Object) []Control {
	names := make(map[string]bool, len(objects))
	for _, object := range objects {
		names[object.Name] = true
	}
	var controls []Control
	for _, object := range objects {
		id, file, _ := strings.Cut(strings.TrimPrefix(object.Name, sweepsFolder+"/"), "/")
		if file != sweepFile || !sweepID.MatchString(id) {
			continue
		}
		c := Control{ID: id, Ready: names[sweepName(id, readyFile)]}
		for names[roundName(id, c.Round+1, openedFile)] {
			c.Round++
		}
		c.Cancelled = names[roundName(id, c.Round, cancelFile)]
		c.Ended = names[roundName(id, c.Round, summaryFile)]
		controls = append(controls, c)
	}
	return controls
}

// Remove forgets a sweep. Its results stay until gc finds that no other needs them.
func (l *Ledger) Remove(ctx context.Context, id string) error {
	if err := l.remove(ctx, sweepName(id, sweepFile)); err != nil {
		return err
	}
	for _, folder := range []string{sweepName(id, ""), failureFolder(id)} {
		objects, err := fetch(ctx, l, l.store.List, folder)
		if err == nil {
			err = l.removeAll(ctx, objects)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// SweepNeeding returns an active sweep that needs the job, the preferred one if it is active, or nil.
func (l *Ledger) SweepNeeding(ctx context.Context, key, preferred string) (*Control, error) {
	switch control, err := l.Control(ctx, preferred); {
	case err == nil && control.Active():
		return &control, nil
	case err != nil && !isAnswer(err):
		return nil, err
	}
	controls, err := l.Controls(ctx)
	if err != nil {
		return nil, err
	}
	for _, control := range slices.Backward(controls) {
		if !control.Active() {
			continue
		}
		g, err := l.Graph(ctx, control.ID)
		if err != nil && !isAnswer(err) {
			return nil, err
		}
		if slices.Contains(Keys(g), key) {
			return &control, nil
		}
	}
	return nil, nil
}
