package kernel

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"handoff/internal/nn/lowered"
)

// Launch is an instruction that runs one kernel.
type Launch struct {
	Module Module
	Kernel string
	Shape  string // of the instruction that it comes from, for profiles and errors
	Grid   [2]int
	// Args holds, for each parameter, a lowered.ID (None is a null pointer), a Table, an int, a
	// float32 or a uint64.
	Args []any
}

// Name implements lowered.Op.
func (l Launch) Name() string { return l.Kernel }

// Table is an array of C structs that a kernel reads from device memory. A field is a lowered.ID,
// which becomes a Mixed, or an int or a float32.
type Table [][]any

// Operands returns the values that the launch uses.
func (l Launch) Operands() []lowered.ID {
	var ids []lowered.ID
	var collect func(args []any)
	collect = func(args []any) {
		for _, arg := range args {
			switch arg := arg.(type) {
			case lowered.ID:
				ids = append(ids, arg)
			case Table:
				for _, row := range arg {
					collect(row)
				}
			}
		}
	}
	collect(l.Args)
	return ids
}

// The names of the elements of arrays, as the kernels spell them.
const (
	Float    = "float"
	BFloat16 = "bf16"
	Int      = "int"
	Unsigned = "unsigned"
	Byte     = "u8"
)

// Memory says where a launch's operands lie.
type Memory interface {
	// Locate returns the address of a value, and the name of its elements.
	Locate(id lowered.ID) (address uint64, element string)
	// Keep returns the address of a lasting copy of a table.
	Keep(table []byte) uint64
}

// Encode returns the launch's arguments as the driver takes them. The driver checks nothing, so
// any that do not suit the kernel's parameters are refused here.
func (l Launch) Encode(parameters []Parameter, memory Memory) ([]uint64, error) {
	if len(l.Args) != len(parameters) {
		return nil, fmt.Errorf("kernel %s of %s has %d parameters, and was given %d", l.Kernel, l.Module, len(parameters), len(l.Args))
	}
	words := make([]uint64, len(l.Args))
	for i, p := range parameters {
		var err error
		if words[i], err = l.encode(p.Type, l.Args[i], memory); err != nil {
			return nil, fmt.Errorf("parameter %s %s of kernel %s of %s: %w", p.Type, p.Name, l.Kernel, l.Module, err)
		}
	}
	return words, nil
}

func (l Launch) encode(kind string, arg any, memory Memory) (uint64, error) {
	switch arg := arg.(type) {
	case int:
		if kind == "int" && int(int32(arg)) == arg {
			return uint64(uint32(arg)), nil
		}
	case float32:
		if kind == "float" {
			return uint64(math.Float32bits(arg)), nil
		}
	case uint64:
		if kind == "u64" {
			return arg, nil
		}
	case Table:
		if strings.HasPrefix(kind, "Table<") {
			packed, err := l.pack(arg, memory)
			return memory.Keep(packed), err
		}
	case lowered.ID:
		return l.encodeArray(kind, arg, memory)
	}
	return 0, fmt.Errorf("cannot take the %T %v", arg, arg)
}

func (l Launch) encodeArray(kind string, id lowered.ID, memory Memory) (uint64, error) {
	wanted := strings.NewReplacer("In<", "", "Out<", "", ">", "", "*", "").Replace(kind)
	if wanted == kind && kind != "Mixed" {
		return 0, fmt.Errorf("cannot take an array")
	}
	if id == lowered.None {
		return 0, nil
	}
	if wanted == "T" {
		wanted = Float
		if l.Module.BF16 {
			wanted = BFloat16
		}
	}
	address, element := memory.Locate(id)
	switch {
	case element == wanted, kind == "Mixed" && element == Float:
		return address, nil
	case kind == "Mixed" && element == BFloat16:
		return address | 1, nil
	}
	return 0, fmt.Errorf("cannot take an array of %s", element)
}

// pack lays out a table as a C compiler would.
func (l Launch) pack(table Table, memory Memory) ([]byte, error) {
	var packed []byte
	align := func(to int) { packed = append(packed, make([]byte, -len(packed)&(to-1))...) }
	for _, row := range table {
		widest := 4
		for _, field := range row {
			kind := "int"
			switch field.(type) {
			case float32:
				kind = "float"
			case lowered.ID:
				kind, widest = "Mixed", 8
			}
			word, err := l.encode(kind, field, memory)
			if err != nil {
				return nil, err
			}
			if kind == "Mixed" {
				align(8)
				packed = binary.LittleEndian.AppendUint64(packed, word)
			} else {
				packed = binary.LittleEndian.AppendUint32(packed, uint32(word))
			}
		}
		align(widest)
	}
	return packed, nil
}
