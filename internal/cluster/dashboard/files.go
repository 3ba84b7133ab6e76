package dashboard

import (
	"archive/zip"
	"bytes"
	"context"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"handoff/internal/dataset/prepare"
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

// jobKey returns the key that a request names, provided that it is a job of the sweep.
func (d *dashboard) jobKey(r *http.Request) (string, error) {
	sweep, err := d.ledger.FindSweep(r.Context(), r.PathValue("sweep"))
	if err != nil {
		return "", err
	}
	p, err := d.plan(r.Context(), sweep.ID)
	if err != nil {
		return "", err
	}
	node, err := p.node(r.PathValue("key"))
	return node.Key, err
}

func (d *dashboard) serveLog(w http.ResponseWriter, r *http.Request) error {
	key, err := d.jobKey(r)
	if err != nil {
		return err
	}
	attempt, _ := strconv.Atoi(r.PathValue("attempt")) // there is no attempt 0
	text, err := d.ledger.Log(r.Context(), key, attempt)
	if err != nil {
		return err
	}
	if len(text) == 0 {
		return notFound("there is no log of that attempt")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(text))
	return nil
}

// serveFile shows images, and has the browser save anything else: a store may hold any bytes.
func (d *dashboard) serveFile(w http.ResponseWriter, r *http.Request) error {
	key, err := d.jobKey(r)
	if err != nil {
		return err
	}
	m, err := d.result(r.Context(), key)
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
		attach(header, path.Base(name), "application/octet-stream")
	}
	header.Set("Cache-Control", "private, no-cache")
	header.Set("ETag", strconv.Quote(m.Files[name].Digest))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	return nil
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
