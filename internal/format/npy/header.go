// Package npy reads and writes NumPy's .npy and .npz files.
//
// It reads numbers of any width, byte order and memory order, and fixed-width text. It never
// unpickles, and allocates no more than a file can really hold, whatever its header claims.
package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	magic          = "\x93NUMPY"
	maxHeaderBytes = 1 << 16
)

// Kind is the family of an array's elements, by NumPy's letter for it.
type Kind byte

// The kinds of element.
const (
	Bool    Kind = 'b'
	Int     Kind = 'i'
	Uint    Kind = 'u'
	Float   Kind = 'f'
	Bytes   Kind = 'S'
	Unicode Kind = 'U'
)

// Header describes an array.
type Header struct {
	Shape []int
	Kind  Kind
	Width int // bytes in an element

	bigEndian bool
	fortran   bool
}

// Len returns the number of elements.
func (h Header) Len() int {
	n := 1
	for _, d := range h.Shape {
		n *= d
	}
	return n
}

// IsText reports whether the elements are strings.
func (h Header) IsText() bool { return h.Kind == Bytes || h.Kind == Unicode }

var (
	descrField = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([A-Za-z])(\d*)`)
	orderField = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeField = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)

	errPickled = errors.New("holds pickled Python objects, which are never loaded; " +
		"save a numeric array instead, as in np.save(path, np.asarray(x, dtype=np.float32))")
	errHeaderCut = errors.New("is truncated: it ends inside its header")
)

// readHeader reads the header of a file of size bytes, and checks that the elements fit in it.
func readHeader(r io.Reader, size int64) (Header, error) {
	var start [8]byte
	n, err := io.ReadFull(r, start[:])
	switch {
	case n == 0 && errors.Is(err, io.EOF):
		return Header{}, errors.New("is empty")
	case n >= 2 && start[0] == 0x80 && start[1] <= 5:
		return Header{}, errPickled
	case !bytes.HasPrefix(start[:n], []byte(magic)):
		return Header{}, errors.New("is not a .npy file; write it with numpy.save")
	case err != nil:
		return Header{}, errHeaderCut
	}
	var length [4]byte
	lengthBytes := 4
	if start[6] == 1 {
		lengthBytes = 2
	}
	if _, err := io.ReadFull(r, length[:lengthBytes]); err != nil {
		return Header{}, errHeaderCut
	}
	textBytes := binary.LittleEndian.Uint32(length[:])
	if textBytes > maxHeaderBytes {
		return Header{}, fmt.Errorf("is damaged: its header claims %d bytes", textBytes)
	}
	text := make([]byte, textBytes)
	if _, err := io.ReadFull(r, text); err != nil {
		return Header{}, errHeaderCut
	}
	h, err := parseHeader(string(text))
	if err != nil {
		return Header{}, err
	}
	have := size - int64(len(start)+lengthBytes+len(text))
	if need := int64(h.Len()) * int64(h.Width); need > have {
		return Header{}, fmt.Errorf("is truncated: shape %s needs %d bytes, and it has %d", FormatShape(h.Shape), need, have)
	}
	return h, nil
}

func parseHeader(text string) (Header, error) {
	descr, order, shape := descrField.FindStringSubmatch(text), orderField.FindStringSubmatch(text), shapeField.FindStringSubmatch(text)
	if order == nil || shape == nil {
		return Header{}, errors.New("is damaged: its header gives no shape or order")
	}
	if descr == nil {
		return Header{}, errors.New("holds a structured array; save a plain numeric one")
	}
	h := Header{Kind: Kind(descr[2][0]), bigEndian: descr[1] == ">", fortran: order[1] == "True"}
	if h.Kind == 'O' {
		return Header{}, errPickled
	}
	width, err := strconv.ParseUint(descr[3], 10, 20)
	h.Width = int(width)
	if h.Kind == Unicode {
		h.Width *= 4
	}
	if err != nil || !h.supported() {
		return Header{}, fmt.Errorf("holds elements of type %s%s, which are neither real numbers nor text", descr[2], descr[3])
	}
	// Empty axes count as one, so that no product of axes can overflow later.
	room := math.MaxInt / h.Width
	for field := range strings.FieldsFuncSeq(shape[1], func(r rune) bool { return r == ',' || r == ' ' }) {
		d, err := strconv.Atoi(strings.TrimSuffix(field, "L"))
		if err != nil || d < 0 || d > room {
			return Header{}, fmt.Errorf("is damaged: its shape is (%s)", shape[1])
		}
		room /= max(d, 1)
		h.Shape = append(h.Shape, d)
	}
	return h, nil
}

func (h Header) supported() bool {
	switch h.Kind {
	case Bool:
		return h.Width == 1
	case Int, Uint:
		return slices.Contains([]int{1, 2, 4, 8}, h.Width)
	case Float:
		return slices.Contains([]int{2, 4, 8, 16}, h.Width)
	}
	return h.IsText() && h.Width > 0
}

// FormatShape writes a shape as Python does.
func FormatShape(shape []int) string {
	axes := make([]string, len(shape))
	for i, d := range shape {
		axes[i] = strconv.Itoa(d)
	}
	if len(shape) == 1 {
		return "(" + axes[0] + ",)"
	}
	return "(" + strings.Join(axes, ", ") + ")"
}
