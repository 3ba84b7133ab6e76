package job

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
)

// decodeExact keeps every digit of a number and refuses unknown fields.
func decodeExact(raw []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	d.DisallowUnknownFields()
	return d.Decode(into)
}

// ReadJSON decodes one file of an input.
func ReadJSON(ctx context.Context, in Inputs, input, name string, into any) error {
	data, err := in.Read(ctx, input, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("decoding %s of input %s: %w", name, input, err)
	}
	return nil
}

// WriteJSON adds value to the job's result as a JSON file.
func WriteJSON(ctx context.Context, out Outputs, name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encoding %s: %w", name, err)
	}
	return out.Write(ctx, name, data)
}
