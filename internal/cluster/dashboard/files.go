package dashboard

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"handoff/internal/cluster"
	"handoff/internal/dataset/prepare"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/pull"
	"handoff/internal/storage/ledger"
)

// figurePolicy lets an SVG that is opened by itself draw, in an origin of its own and with no script.
const figurePolicy = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; frame-ancestors 'none'"

// isOffered keeps back the examples themselves, whose licence may not cover everyone who can watch.
func isOffered(m *ledger.Manifest) bool {
	kind, _ := prepare.Spec{}.Kind()
	return m.Job.Kind != kind
}

func filePath(jobPath, name string) string {
	return jobPath + "/files/" + (&url.URL{Path: name}).EscapedPath()
}

func filesOf(m *ledger.Manifest, jobPath string, names []string) linkList {
	return listOf(names, func(name string) link {
		file := link{Text: name, Note: humanize.IBytes(uint64(max(m.Files[name].Size, 0)))}
		if isOffered(m) {
			file.Path = filePath(jobPath, name)
		}
		return file
	})
}

// job returns the job that a request names, provided that it is one of the sweep.
func (d *dashboard) job(r *http.Request) (job.Node, error) {
	sweep, err := d.ledger.FindSweep(r.Context(), r.PathValue("sweep"))
	if err != nil {
		return job.Node{}, err
	}
	p, err := d.plan(r.Context(), sweep.ID)
	if err != nil {
		return job.Node{}, err
	}
	return p.node(r.PathValue("key"))
}

func (d *dashboard) serveLog(w http.ResponseWriter, r *http.Request) error {
	node, err := d.job(r)
	if err != nil {
		return err
	}
	attempt, _ := strconv.Atoi(r.PathValue("attempt")) // there is no attempt 0
	logs, err := d.cluster.Logs(r.Context(), node.Key)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(logs, func(log cluster.AttemptLog) bool { return log.Number == attempt })
	if at < 0 || wholeLog(logs[at]) == "" {
		return notFound("there is no log of that attempt")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(wholeLog(logs[at])))
	return nil
}

// serveFile shows images, and has the browser save anything else: a store may hold any bytes.
func (d *dashboard) serveFile(w http.ResponseWriter, r *http.Request) error {
	node, err := d.job(r)
	if err != nil {
		return err
	}
	m, err := d.result(r.Context(), node.Key)
	switch {
	case err != nil:
		return err
	case m == nil:
		return notFound("the job has not finished")
	case !isOffered(m):
		return notFound("the dashboard does not hand out a data set's examples")
	}
	name := r.PathValue("name")
	data, err := d.ledger.ReadFile(r.Context(), m, name)
	if err != nil {
		return err
	}
	header := w.Header()
	if kind, ok := map[string]string{".svg": "image/svg+xml", ".png": "image/png"}[path.Ext(name)]; ok {
		header.Set("Content-Type", kind)
		header.Set("Content-Security-Policy", figurePolicy)
	} else {
		attach(header, downloadName(node, name), "application/octet-stream")
	}
	header.Set("Cache-Control", "private, no-cache")
	header.Set("ETag", strconv.Quote(m.Files[name].Digest))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	return nil
}

// downloadName tells a job's file from the same file of other jobs. A report's files have telling names already.
func downloadName(n job.Node, name string) string {
	if kind, _ := (layout.ReportSpec{}).Kind(); n.Job.Kind == kind {
		return path.Base(name)
	}
	return fmt.Sprintf("%s-%.8s.%s", layout.SafeNames([]string{n.Label})[0], n.Key, path.Base(name))
}

func attach(header http.Header, name, kind string) {
	header.Set("Content-Type", kind)
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}

// serveArchive sends what 'handoff pull' would write.
func (d *dashboard) serveArchive(w http.ResponseWriter, r *http.Request) error {
	dir, err := os.MkdirTemp("", "handoff-results-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	pulled, err := d.pull(r.Context(), r.PathValue("sweep"), dir)
	if err != nil {
		return err
	}
	attach(w.Header(), "handoff-"+pulled.Sweep.ID+".zip", "application/zip")
	archive := zip.NewWriter(w)
	if archive.AddFS(os.DirFS(dir)) != nil || archive.Close() != nil {
		panic(http.ErrAbortHandler) // so that part of an archive does not pass for all of it
	}
	return nil
}

// pull takes one sweep at a time: for one that has not ended, it draws every figure anew.
func (d *dashboard) pull(ctx context.Context, sweep, dir string) (*pull.Pulled, error) {
	select {
	case d.packing <- struct{}{}:
		defer func() { <-d.packing }()
		return pull.Pull(ctx, d.ledger, sweep, pull.Options{Out: dir})
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
