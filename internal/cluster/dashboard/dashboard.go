// Package dashboard shows a cluster to browsers, to Prometheus and to autoscalers. It changes
// nothing, and leaves it to package endpoint to decide who may look.
//
// Pages are rendered here by html/template, so names and logs are only ever text. The one script
// fetches the page again and patches in what has changed.
package dashboard

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"time"

	"handoff/internal/cluster"
	"handoff/internal/fault"
	"handoff/internal/version"
)

var (
	//go:embed assets
	assets embed.FS
	//go:embed templates
	templates embed.FS
)

const (
	pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	pageTimeout = 30 * time.Second
)

// How often a page is fetched again. One that shows an ended sweep still changes after a retry.
const (
	refreshLive    = 2 * time.Second
	refreshSettled = 15 * time.Second
)

type dashboard struct {
	*source
	templates *template.Template
	packing   chan struct{} // holds a value while an archive is being made
}

// New returns the pages, /metrics and /demand of a cluster whose store exists.
func New(c *cluster.Cluster) http.Handler {
	d := &dashboard{
		source:    newSource(c),
		templates: template.Must(template.New("").Funcs(formats()).ParseFS(templates, "templates/*.html")),
		packing:   make(chan struct{}, 1),
	}
	mux := http.NewServeMux()
	mux.Handle("/assets/{name}", http.FileServerFS(assets))
	mux.Handle("/metrics", d.handle(d.serveMetrics))
	mux.Handle("/demand", d.handle(d.serveDemand))
	mux.Handle("/{$}", d.show("home", d.homePage))
	mux.Handle("/workers", d.show("workers", d.workersPage))
	mux.Handle("/sweeps/{sweep}", d.showSweep("sweep", d.sweepPage))
	mux.Handle("/sweeps/{sweep}/config", d.showSweep("config", d.configPage))
	mux.Handle("/sweeps/{sweep}/results", d.showSweep("results", d.resultsPage))
	mux.Handle("/sweeps/{sweep}/results.zip", d.handle(d.serveArchive))
	mux.Handle("/sweeps/{sweep}/jobs", d.showSweep("jobs", d.jobsPage))
	mux.Handle("/sweeps/{sweep}/jobs/{key}", d.showSweep("job", d.jobPage))
	mux.Handle("/sweeps/{sweep}/jobs/{key}/logs/{attempt}", d.handle(d.serveLog))
	mux.Handle("/sweeps/{sweep}/jobs/{key}/files/{name...}", d.handle(d.serveFile))
	mux.Handle("/", d.handle(func(http.ResponseWriter, *http.Request) error { return notFound("there is no such page") }))
	return mux
}

// page is what the template "page" is given.
type page struct {
	Title   string
	View    string     // the template of its body
	Sweep   *sweepView // nil unless it belongs to one
	Refresh time.Duration
	Data    any // what View is given

	Body           template.HTML
	Store, Release string
}

// notFound is an error that says what is missing, and is answered with 404.
type notFound string

func (e notFound) Error() string { return string(e) }

func (notFound) Unwrap() error { return fs.ErrNotExist }

// isMissing covers a sweep that cannot be found, which the ledger reports as bad input.
func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) || fault.IsInput(err) }

// handle turns the error of a handler that has written nothing into a page.
func (d *dashboard) handle(serve func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := serve(w, r)
		if err == nil {
			return
		}
		code := http.StatusServiceUnavailable
		if isMissing(err) {
			code = http.StatusNotFound
		}
		problem := page{Title: http.StatusText(code), View: "problem", Refresh: refreshSettled, Data: err.Error()}
		if d.render(w, code, problem) != nil {
			http.Error(w, err.Error(), code)
		}
	})
}

func (d *dashboard) show(view string, build func(*http.Request) (page, error)) http.Handler {
	return d.handle(func(w http.ResponseWriter, r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
		defer cancel()
		p, err := build(r.WithContext(ctx))
		if err != nil {
			return err
		}
		p.View = view
		return d.render(w, http.StatusOK, p)
	})
}

func (d *dashboard) showSweep(view string, build func(*http.Request, sweepView) (any, error)) http.Handler {
	return d.show(view, func(r *http.Request) (page, error) {
		sweep, err := d.sweep(r.Context(), r.PathValue("sweep"))
		if err != nil {
			return page{}, err
		}
		p := page{Title: fmt.Sprintf("%s (%s)", sweep.Name, sweep.Shown()), Sweep: &sweep, Refresh: refreshLive}
		if sweep.State.Final() {
			p.Refresh = refreshSettled
		}
		p.Data, err = build(r, sweep)
		return p, err
	})
}

func (d *dashboard) render(w http.ResponseWriter, code int, p page) error {
	var body, whole bytes.Buffer
	if err := d.templates.ExecuteTemplate(&body, p.View, p.Data); err != nil {
		return err
	}
	p.Body = template.HTML(body.String()) // html/template has just escaped it
	p.Store, p.Release = d.ledger.Location(), version.String()
	if err := d.templates.ExecuteTemplate(&whole, "page", p); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", pagePolicy)
	w.WriteHeader(code)
	_, _ = whole.WriteTo(w) // the browser may have left
	return nil
}
