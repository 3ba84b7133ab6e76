//go:build integration

package dashboard

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"handoff/internal/cluster/testserver"
)

// screenshotsVariable names a folder in which the tests leave pictures of the pages.
const screenshotsVariable = "HANDOFF_SCREENSHOTS"

// browser is a tab of headless Chromium.
type browser struct {
	t   *testing.T
	tab context.Context

	mu         sync.Mutex
	complaints []string // errors on the console, violations of the policy among them
}

func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testserver.Program(t, "chromium")), chromedp.DisableGPU, chromedp.Flag("hide-scrollbars", false),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, closeBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(closeBrowser)
	tab, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := &browser{t: t, tab: tab}
	messages := chromedp.Console(tab)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException {
				b.mu.Lock()
				b.complaints = append(b.complaints, message.Text+" at "+message.URL)
				b.mu.Unlock()
			}
		}
	}()
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.tab, steps...))
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

// holds evaluates JavaScript. While a page is being left, nothing holds.
func (b *browser) holds(condition string) bool {
	holds, err := chromedp.Run(b.tab, chromedp.Evaluate[bool]("Boolean("+condition+")"))
	return err == nil && holds
}

func (b *browser) check(condition string) {
	b.t.Helper()
	if !b.holds(condition) {
		location, _ := chromedp.Run(b.tab, chromedp.Location())
		b.t.Errorf("on %s, this does not hold: %s", location, condition)
	}
}

func (b *browser) await(condition string) {
	b.t.Helper()
	testserver.Eventually(b.t, condition, func() bool { return b.holds("document.readyState === 'complete' && " + condition) })
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.await(element(selector))
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func element(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

func shows(selector, text string) string {
	return fmt.Sprintf("%s?.innerText.includes(%q)", element(selector), text)
}

const (
	imagesLoaded = "[...document.images].every(image => image.naturalWidth > 0)"
	fitsWindow   = "document.documentElement.scrollWidth <= document.documentElement.clientWidth"
)

func (b *browser) consoleErrors() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.complaints, "\n")
}

func (b *browser) checkConsole() {
	b.t.Helper()
	if errors := b.consoleErrors(); errors != "" {
		b.t.Errorf("the console has errors:\n%s", errors)
	}
}

func (b *browser) useDarkPhone() {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(420, 800))
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}},
	})
	must(b.t, err)
}

func (b *browser) screenshot(name string) {
	b.t.Helper()
	b.save(name, chromedp.FullScreenshot(100))
}

// windowshot is screenshot for the part of a page that is in view.
func (b *browser) windowshot(name string) {
	b.t.Helper()
	b.save(name, chromedp.CaptureScreenshot())
}

func (b *browser) save(name string, capture chromedp.Action[[]byte]) {
	b.t.Helper()
	if folder := os.Getenv(screenshotsVariable); folder != "" {
		picture, err := chromedp.Run(b.tab, capture)
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o600))
	}
}
