// Package safetensors reads and writes the safetensors format: an 8-byte length, a JSON header of
// that length, and the tensors' little-endian bytes.
package safetensors

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/x448/float16"

	"handoff/internal/fault"
)

const (
	metadataKey    = "__metadata__"
	maxHeaderBytes = 100_000_000 // the format's own limit
)

// Tensor is a row-major array.
type Tensor struct {
	Shape []int
	Data  []float32
	// Integer says that the tensor is stored as integers: as I64, when written.
	Integer bool
}

// File is the content of a safetensors file.
type File struct {
	Tensors  map[string]Tensor
	Metadata map[string]string
}

type entry struct {
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

// Encode returns the file's bytes, which depend only on its content.
func (f File) Encode() ([]byte, error) {
	header := map[string]any{}
	if len(f.Metadata) > 0 {
		header[metadataKey] = f.Metadata
	}
	var body []byte
	// The wider elements go first, so that every tensor is aligned.
	for _, integer := range []bool{true, false} {
		for _, name := range slices.Sorted(maps.Keys(f.Tensors)) {
			t := f.Tensors[name]
			if t.Integer != integer {
				continue
			}
			if n, ok := elements(t.Shape); !ok || n != len(t.Data) || name == metadataKey {
				return nil, fmt.Errorf("cannot write %d elements as tensor %q of shape %v", len(t.Data), name, t.Shape)
			}
			e := entry{DType: "F32", Shape: append([]int{}, t.Shape...), Offsets: [2]int{len(body)}}
			if integer {
				e.DType = "I64"
			}
			body = t.appendTo(body)
			e.Offsets[1] = len(body)
			header[name] = e
		}
	}
	text, err := json.Marshal(header)
	if err != nil {
		return nil, fmt.Errorf("writing a safetensors header: %w", err)
	}
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, body), nil
}

func (t Tensor) appendTo(body []byte) []byte {
	body = slices.Grow(body, 4*len(t.Data))
	for _, v := range t.Data {
		if t.Integer {
			body = binary.LittleEndian.AppendUint64(body, uint64(int64(v)))
		} else {
			body = binary.LittleEndian.AppendUint32(body, math.Float32bits(v))
		}
	}
	return body
}

// Decode reads a file, converting F16, BF16, F64, I32 and I64 to float32. Its errors are input faults.
func Decode(data []byte) (File, error) {
	header, body, err := split(data)
	if err != nil {
		return File{}, err
	}
	f := File{Tensors: map[string]Tensor{}}
	used := 0
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if name == metadataKey {
			if err := json.Unmarshal(header[name], &f.Metadata); err != nil {
				return File{}, fault.Inputf("the safetensors metadata is not a map of strings: %w", err)
			}
			continue
		}
		var e entry
		if err := json.Unmarshal(header[name], &e); err != nil {
			return File{}, fault.Inputf("tensor %q has a damaged header: %w", name, err)
		}
		if f.Tensors[name], err = e.read(body); err != nil {
			return File{}, fault.Inputf("tensor %q %w", name, err)
		}
		// Without this, a small file could name the same bytes until memory ran out.
		if used += e.Offsets[1] - e.Offsets[0]; used > len(body) {
			return File{}, fault.Inputf("tensor %q overlaps another", name)
		}
	}
	return f, nil
}

func split(data []byte) (header map[string]json.RawMessage, body []byte, err error) {
	if len(data) < 9 || data[8] != '{' || binary.LittleEndian.Uint64(data) > maxHeaderBytes {
		if len(data) >= 2 && (string(data[:2]) == "PK" || data[0] == 0x80) {
			return nil, nil, fault.Inputf("this looks like a file from torch.save; convert it with safetensors.torch.save_file(model.state_dict(), path)")
		}
		return nil, nil, fault.Inputf("this is not a safetensors file")
	}
	end := 8 + int(binary.LittleEndian.Uint64(data))
	if end > len(data) {
		return nil, nil, fault.Inputf("the safetensors file is truncated: its header needs %d bytes, and there are %d", end, len(data))
	}
	if err := json.Unmarshal(data[8:end], &header); err != nil {
		return nil, nil, fault.Inputf("the safetensors header is damaged: %w", err)
	}
	return header, data[end:], nil
}

func (e entry) read(body []byte) (Tensor, error) {
	size, convert := decoder(e.DType)
	if convert == nil {
		return Tensor{}, fmt.Errorf("has the type %q; F16, BF16, F32, F64, I32 and I64 can be read", e.DType)
	}
	from, to := e.Offsets[0], e.Offsets[1]
	n, ok := elements(e.Shape)
	if !ok || from < 0 || to < from || to-from != n*size {
		return Tensor{}, fmt.Errorf("of shape %v and type %s cannot lie between bytes %d and %d", e.Shape, e.DType, from, to)
	}
	if to > len(body) {
		return Tensor{}, fmt.Errorf("ends at byte %d of %d: the file is truncated", to, len(body))
	}
	t := Tensor{Shape: e.Shape, Data: make([]float32, n), Integer: e.DType[0] == 'I'}
	for i := range t.Data {
		t.Data[i] = convert(body[from+i*size:])
	}
	return t, nil
}

// elements returns the size of a shape, unless that is negative or absurd.
func elements(shape []int) (n int, ok bool) {
	const most = 1 << 40
	n = 1
	for _, d := range shape {
		if d < 0 || d > 0 && n > most/d {
			return 0, false
		}
		n *= d
	}
	return n, true
}

func decoder(dtype string) (size int, convert func([]byte) float32) {
	order := binary.LittleEndian
	switch dtype {
	case "F16":
		return 2, func(b []byte) float32 { return float16.Frombits(order.Uint16(b)).Float32() }
	case "BF16":
		return 2, func(b []byte) float32 { return math.Float32frombits(uint32(order.Uint16(b)) << 16) }
	case "F32":
		return 4, func(b []byte) float32 { return math.Float32frombits(order.Uint32(b)) }
	case "F64":
		return 8, func(b []byte) float32 { return float32(math.Float64frombits(order.Uint64(b))) }
	case "I32":
		return 4, func(b []byte) float32 { return float32(int32(order.Uint32(b))) }
	case "I64":
		return 8, func(b []byte) float32 { return float32(int64(order.Uint64(b))) }
	}
	return 0, nil
}
