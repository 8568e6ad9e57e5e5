package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
)

// mergeSeed merges a seed into its file in a room's home, keeping what the agent has stored there. If it has to leave the file
// alone, since the room has put something else in its place, it says why.
func mergeSeed(home *safefs.Dir, s policy.Seed, blanks policy.Blanks) (obstacle string, err error) {
	merge, format, template, largest := mergeJSON, "JSON", s.JSON, int64(16<<20)
	if s.TOML != "" {
		merge, format, template, largest = mergeTOML, "TOML", s.TOML, 64<<10 // its parser takes quadratic time
	}
	old, err := home.ReadFile(s.Path, largest)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Sprint("the room's own cannot be read: ", cmp.Or(errors.Unwrap(err), err)), nil
	}
	merged, ok := merge(old, []byte(blanks.Fill(template)))
	if !ok {
		return "it is not a " + format + " file", nil
	} else if bytes.Equal(merged, old) {
		return "", nil
	}
	if err = home.WriteFile(s.Path, merged); errors.Is(err, fs.ErrPermission) {
		return "the room's own cannot be written", nil
	}
	return "", err
}

func (a Addition) seed() (policy.Seed, error) {
	if strings.HasSuffix(a.Path, ".toml") {
		data, err := toml.Marshal(a.Values)
		return policy.Seed{Path: a.Path, TOML: string(data)}, err
	}
	data, err := json.Marshal(a.Values)
	return policy.Seed{Path: a.Path, JSON: string(data)}, err
}

func mergeJSON(base, over []byte) ([]byte, bool) {
	return overJSON(base, over), len(base) == 0 || json.Valid(base)
}

// overJSON lays over on top of base, object by object. Values stay as they were written.
func overJSON(base, over json.RawMessage) json.RawMessage {
	var baseFields, overFields map[string]json.RawMessage
	if json.Unmarshal(base, &baseFields) != nil || json.Unmarshal(over, &overFields) != nil || baseFields == nil || overFields == nil {
		return over
	}
	for name, value := range overFields {
		baseFields[name] = overJSON(baseFields[name], value)
	}
	merged, _ := json.Marshal(baseFields) // every part is valid already
	return merged
}

// A table is TOML of another program's, whose shape is not known here.
type table = map[string]any

// mergeTOML loses comments when it writes, so it leaves a file that has all of over as it is.
func mergeTOML(base, over []byte) ([]byte, bool) {
	baseTable, overTable := table{}, table{}
	if toml.Unmarshal(base, &baseTable) != nil || toml.Unmarshal(over, &overTable) != nil || tooDeep(baseTable, 0) {
		return nil, false
	}
	if !overTOML(baseTable, overTable) {
		return base, true
	}
	merged, err := toml.Marshal(baseTable)
	return merged, err == nil
}

// tooDeep finds tables whose writing would take quadratic room.
func tooDeep(value any, depth int) bool {
	const deepest = 32
	var inner []any
	switch v := value.(type) {
	case table:
		inner = slices.Collect(maps.Values(v))
	case []any:
		inner = v
	}
	return depth > deepest || slices.ContainsFunc(inner, func(item any) bool { return tooDeep(item, depth+1) })
}

func overTOML(base, over table) (changed bool) {
	for name, value := range over {
		baseTable, inBase := base[name].(table)
		if overTable, inOver := value.(table); inBase && inOver {
			changed = overTOML(baseTable, overTable) || changed
		} else if !reflect.DeepEqual(base[name], value) {
			base[name], changed = value, true
		}
	}
	return changed
}
