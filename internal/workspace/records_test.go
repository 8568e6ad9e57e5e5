package workspace

import (
	"encoding"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/mode/direct"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/space"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// storedTypes are the types that are stored with gob, and the parts that several of them share. The
// labels are those of testdata/fields.txt, so a type itself may be renamed or moved.
var storedTypes = map[reflect.Type]string{
	reflect.TypeFor[store.Manifest]():         "manifest",
	reflect.TypeFor[store.JournalRecord]():    "journal",
	reflect.TypeFor[store.ApplyRecord]():      "applies",
	reflect.TypeFor[apply.IntentRecord]():     "litter",
	reflect.TypeFor[store.ExportRecord]():     "exports",
	reflect.TypeFor[space.DroppedRecord]():    "dropped",
	reflect.TypeFor[direct.TouchRecord]():     "touched",
	reflect.TypeFor[syncer.HooksRecord]():     "hooks",
	reflect.TypeFor[store.Notes]():            "notes",
	reflect.TypeFor[snapshot.RestoreRecord](): "restoring",
	reflect.TypeFor[deps.Swap]():              "swap",
	reflect.TypeFor[deps.Stamps]():            "stamps",
	reflect.TypeFor[snapshot.ApplyLogEntry](): "shifts",
	reflect.TypeFor[snapshot.Listing]():       "list",
	reflect.TypeFor[snapshot.Snapshot]():      "about",
	reflect.TypeFor[store.Entry]():            "entry",
	reflect.TypeFor[content.Digest]():         "content",
	reflect.TypeFor[store.GitState]():         "git",
	reflect.TypeFor[store.RefMove]():          "move",
	reflect.TypeFor[scan.Skip]():              "skip",
	reflect.TypeFor[safefs.Info]():            "stat",
}

// Gob drops a stored field that the type no longer has, and says nothing.
func TestStoredFieldsKeepTheirNamesAndTypes(t *testing.T) {
	var fields []string
	for typ, label := range storedTypes {
		fields = append(fields, storedFields(label, typ)...)
	}
	pinned, err := os.ReadFile("testdata/fields.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(pinned)) {
		if field := strings.TrimSpace(line); !slices.Contains(fields, field) {
			t.Errorf("stored rooms have the field %q; keep its name and type, and add another if you need one", field)
		}
	}
	slices.Sort(fields)
	t.Logf("before a release, put these in testdata/fields.txt:\n%s", strings.Join(fields, "\n"))
}

// storedFields gives a line, with its path and type, for each value that gob stores of a struct.
func storedFields(path string, typ reflect.Type) (fields []string) {
	for field := range typ.Fields() {
		if field.IsExported() {
			fields = append(fields, storedValues(path+"."+field.Name, field.Type)...)
		}
	}
	return fields
}

func storedValues(path string, typ reflect.Type) []string {
	if label, ok := storedTypes[typ]; ok {
		return []string{path + " " + label}
	}
	if typ.Implements(reflect.TypeFor[encoding.BinaryMarshaler]()) {
		return []string{path + " " + typ.String()}
	}
	switch typ.Kind() {
	case reflect.Struct:
		return storedFields(path, typ)
	case reflect.Pointer:
		return storedValues(path, typ.Elem())
	case reflect.Slice:
		return storedValues(path+"[]", typ.Elem())
	case reflect.Array:
		return storedValues(fmt.Sprintf("%s[%d]", path, typ.Len()), typ.Elem())
	case reflect.Map:
		return storedValues(fmt.Sprintf("%s[%s]", path, typ.Key().Kind()), typ.Elem())
	default:
		return []string{path + " " + typ.Kind().String()}
	}
}
