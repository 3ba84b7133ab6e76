package job

import (
	"context"
	"os"
)

// InputsOf returns the inputs of another job, from inputs that are each named by their key.
func InputsOf(j Job, byKey Inputs) Inputs { return renamed{byKey, j.Inputs} }

type renamed struct {
	byKey Inputs
	keys  map[string]string
}

func (r renamed) Files(input string) []string { return r.byKey.Files(r.keys[input]) }

func (r renamed) Read(ctx context.Context, input, name string) ([]byte, error) {
	return r.byKey.Read(ctx, r.keys[input], name)
}

func (r renamed) Open(ctx context.Context, input, name string) (*os.File, error) {
	return r.byKey.Open(ctx, r.keys[input], name)
}
