package lowered

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Running a random plan on an arena of owners' IDs shows whether anything is overwritten too soon.
func TestAssignKeepsLiveValuesApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const align = 4
		p := &Plan{Values: []Value{{Name: "feed", Storage: Feed}}}
		earlier := func() ID { return ID(rapid.IntRange(-1, len(p.Values)-1).Draw(t, "operand")) }
		for range rapid.IntRange(1, 40).Draw(t, "length") {
			in := []ID{earlier(), earlier()}
			out := p.Add(Value{Shape: []int{rapid.IntRange(1, 30).Draw(t, "size")}})
			p.Instrs = append(p.Instrs, Instr{In: in, Out: []ID{out, None}})
		}
		p.Outputs = map[string]ID{"output": max(earlier(), 1)}
		arena := Assign(p, func(id ID) int { return p.Values[id].Len() }, align)

		memory := make([]ID, arena.Size)
		bytes := func(id ID) []ID { return memory[arena.Offsets[id]:][:p.Values[id].Len()] }
		check := func(id ID) {
			if id > 0 && (arena.Offsets[id]%align != 0 || slices.ContainsFunc(bytes(id), func(owner ID) bool { return owner != id })) {
				t.Fatalf("value %d at %d is misaligned or was overwritten: %v", id, arena.Offsets[id], bytes(id))
			}
		}
		for _, instr := range p.Instrs {
			for i := range bytes(instr.Out[0]) {
				bytes(instr.Out[0])[i] = instr.Out[0]
			}
			check(instr.In[0])
			check(instr.In[1])
		}
		check(p.Outputs["output"])
		if arena.Offsets[0] != -1 {
			t.Fatal("a feed has a place in the arena")
		}
	})
}

func TestAChainNeedsTwoBuffers(t *testing.T) {
	p := &Plan{}
	last := None
	for range 10 {
		next := p.Add(Value{})
		p.Instrs, last = append(p.Instrs, Instr{In: []ID{last}, Out: []ID{next}}), next
	}
	if size := Assign(p, func(ID) int { return 100 }, 64).Size; size != 256 {
		t.Errorf("the arena has %d bytes, want 256", size)
	}
}

func TestStatesAreSharedByName(t *testing.T) {
	state := func(name string, n int) Value { return Value{Name: name, Shape: []int{n}, Storage: State} }
	first := &Plan{Values: []Value{state("a", 2), {Name: "x", Storage: Feed}}}
	states, err := States(first, &Plan{Values: []Value{state("b", 1), state("a", 2)}})
	if err != nil || len(states) != 2 || states[0].Name != "a" || states[1].Name != "b" {
		t.Errorf("got %v and %v, want a and b", states, err)
	}
	if _, err := States(first, &Plan{Values: []Value{state("a", 3)}}); err == nil || !strings.Contains(err.Error(), `"a"`) {
		t.Errorf("two sizes of one state gave the error %v", err)
	}
}
