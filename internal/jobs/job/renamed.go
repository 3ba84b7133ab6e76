package job

import (
	"cmp"
	"context"
	"os"
)

// Renamed returns inputs in which some names stand for others.
func Renamed(in Inputs, names map[string]string) Inputs { return renamed{in, names} }

type renamed struct {
	in    Inputs
	names map[string]string
}

func (r renamed) name(input string) string { return cmp.Or(r.names[input], input) }

func (r renamed) Files(input string) []string { return r.in.Files(r.name(input)) }

func (r renamed) Read(ctx context.Context, input, name string) ([]byte, error) {
	return r.in.Read(ctx, r.name(input), name)
}

func (r renamed) Open(ctx context.Context, input, name string) (*os.File, error) {
	return r.in.Open(ctx, r.name(input), name)
}
