package download

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The SHA-256 of "abc", from FIPS 180.
const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func TestFetch(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch name := r.URL.Path[1:]; name {
		case "absent":
			http.NotFound(w, r)
		case "ab":
			w.Header().Set("Content-Length", "3")
			fallthrough
		default:
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = io.WriteString(w, name)
		}
	}))
	defer server.Close()
	for name, problem := range map[string]string{"abc": "", "abd": "checksum", "abcdef": "checksum", "ab": "unexpected EOF", "absent": "404"} {
		dir := filepath.Join(t.TempDir(), "set")
		err := File{URL: server.URL + "/" + name, Size: 3, SHA256: abc}.Fetch(t.Context(), dir)
		left, _ := os.ReadDir(dir)
		content, _ := os.ReadFile(filepath.Join(dir, name))
		if problem == "" && (err != nil || len(left) != 1 || string(content) != "abc") ||
			problem != "" && (err == nil || !strings.Contains(err.Error(), problem) || len(left) > 0) {
			t.Errorf("%s: got %v, and files %v", name, err, left)
		}
	}
}
