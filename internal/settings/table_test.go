package settings

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
)

func TestEveryRowIsWhole(t *testing.T) {
	shapes := map[config.Kind]Shape{config.Text: Single, config.Number: Single, config.Switch: Switch}
	for i := range table {
		r := &table[i]
		if r.key == "" || r.field == nil {
			t.Fatalf("row %d lacks a key or a field", i)
		}
		shape, isScalar := shapes[r.file]
		if !isScalar {
			shape = List
		}
		for problem, found := range map[string]bool{
			"has the key of another":                          rowOfKey(r.key) != r,
			"has the flag of another":                         r.flag != "" && rowOfFlag(r.flag) != r,
			"can be set neither by a flag nor by a file":      r.flag == "" && r.file == 0,
			"needs both a flag and its help, or neither":      (r.flag == "") != (r.help == ""),
			"does not name its argument in its help":          r.flag != "" && r.field.shape() != Switch && !strings.Contains(r.help, "`"),
			"has another shape in a file than in its field":   r.file != 0 && shape != r.field.shape(),
			"does not say why a project never gets it":        r.file != 0 && r.project == never && r.whyNever == "",
			"says why a project never gets it, but one does":  r.project != never && r.whyNever != "",
			"does not tell room trust what it means":          r.project == ifTrusted && r.meaning == nil,
			"is granted to projects, but is in no file":       r.project != never && r.file == 0,
			"has no flag by which room verify can pass it on": r.project != never && r.flag == "" && !r.notInProbe,
			"has slots, but is no list":                       r.slot != nil && r.field.shape() != List,
			"joins as a switch, but is none":                  r.join == needsOn && r.field.shape() != Switch,
		} {
			if found {
				t.Errorf("the row %s %s", r.key, problem)
			}
		}
	}
}

func TestEveryFieldHasOneRow(t *testing.T) {
	derived := []string{"Sources", "ImageFromProject", "EditsProject"} // finish works these out
	var s Settings
	rowsAt := map[uintptr]int{}
	for _, r := range table {
		address := reflect.ValueOf(r.field).FieldByName("Address").Call([]reflect.Value{reflect.ValueOf(&s)})
		rowsAt[address[0].Pointer()]++
	}
	var visit func(reflect.Value)
	visit = func(structure reflect.Value) {
		for field, value := range structure.Fields() {
			switch {
			case slices.Contains(derived, field.Name):
			case value.Kind() == reflect.Struct:
				visit(value)
			case rowsAt[value.Addr().Pointer()] != 1:
				t.Errorf("the field %s has %d rows", field.Name, rowsAt[value.Addr().Pointer()])
			}
		}
	}
	visit(reflect.ValueOf(&s).Elem())
}

func TestAJoiningCommandHasAFieldForEachValueOfItsOwn(t *testing.T) {
	var keys []string
	for _, r := range table {
		if r.join == ownValue {
			keys = append(keys, r.key)
		}
	}
	if fields := reflect.TypeFor[Command]().NumField(); fields != len(keys) {
		t.Errorf("the rows %v join as ownValue, but Command has %d fields; a flag without one is accepted and ignored", keys, fields)
	}
}

func TestOnlyDenyAndHideHoldWithoutTrust(t *testing.T) {
	for _, r := range table {
		if narrows := r.key == KeyDeny || r.key == keyHide; narrows != (r.project == always) {
			t.Errorf("%s has the grant %d", r.key, r.project)
		}
	}
}

// withRow adds a row to the table for one test.
func withRow(t *testing.T, r row) {
	before := table
	table = append(slices.Clone(table), r)
	t.Cleanup(func() { table = before })
}

func TestARowThatSaysNothingMoreIsSafe(t *testing.T) {
	withRow(t, row{key: "made-up", file: config.Text, flag: "made-up", field: name(asWritten, func(s *Settings) *string { return &s.Engine })})

	s, err := Resolve(scene{project: "made-up = 'red'", trusted: true}.input(t))
	if got := leftOut(s.Sources); err != nil || got != "made-up=red: only your own file and a flag set it" {
		t.Errorf("a trusted project: %q, %v", got, err)
	}
	stranger, err := Describe(scene{user: "made-up = 'red'", room: Room{Stack: policy.Stranger}}.input(t), StoredRules{})
	if got := leftOut(stranger); err != nil || got != "made-up=red: "+notForStranger {
		t.Errorf("the stranger stack: %q, %v", got, err)
	}
	if got := s.Conflict(flagsOf("--made-up=red"), s.Sources.dir); got != "another --made-up" {
		t.Errorf("joining: %q", got)
	}
}

func TestAFileCannotSetARowThatNamesNoKind(t *testing.T) {
	withRow(t, row{key: "made-up", flag: "made-up", field: name(asWritten, func(s *Settings) *string { return &s.Engine })})
	if _, err := Resolve(scene{user: "made-up = 'red'"}.input(t)); err == nil || !strings.Contains(err.Error(), `there is no key "made-up"`) {
		t.Errorf("got %v", err)
	}
}
