package cpu

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"handoff/internal/nn/cpu/kernel"
)

func TestChoiceOfKernels(t *testing.T) {
	server := []kernel.Set{kernel.AVX512, kernel.AVX2, kernel.Portable}
	differs := errors.New("row op 3 differs")
	for _, c := range []struct {
		asked            kernel.Set
		supported        []kernel.Set
		comparison       error
		want             kernel.Set
		refusal, warning string
	}{
		{supported: server, want: kernel.AVX512},
		{supported: server[1:], comparison: differs, want: kernel.AVX2},
		{supported: server, comparison: differs, want: kernel.AVX2, warning: "row op 3"},
		{asked: "avx2", supported: server, comparison: differs, want: kernel.AVX2},
		{asked: "portable", supported: server, want: kernel.Portable},
		{asked: "avx512", supported: server, comparison: differs, refusal: "row op 3"},
		{asked: "avx512", supported: server[1:], refusal: `cannot run; it has ["avx2" "portable"]`},
		{asked: "cuda", supported: server, refusal: "names no kernels"},
	} {
		var log strings.Builder
		got, err := chooseKernels(c.asked, c.supported, func(_, _ kernel.Set) error { return c.comparison }, slog.New(slog.NewTextHandler(&log, nil)))
		if got != c.want || (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) ||
			(log.Len() == 0) != (c.warning == "") || !strings.Contains(log.String(), c.warning) {
			t.Errorf("%+v: got %q, the error %v and the log %q", c, got, err, &log)
		}
	}
}
