package toolchain

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// miseVersions gives the versions in the user's own settings for mise. The rest of that file, and a tool's options, often
// hold keys.
func (h Host) miseVersions() string {
	content, _ := h.read(cmp.Or(h.expand("$MISE_GLOBAL_CONFIG_FILE"), h.expand("$MISE_CONFIG_DIR/config.toml"), h.expand("$XDG_CONFIG_HOME/mise/config.toml")))
	var settings struct {
		Tools map[string]any // a version, a table with one, or a list of those
	}
	if toml.Unmarshal([]byte(content), &settings) != nil {
		return "" // mise cannot read it either
	}
	plain := regexp.MustCompile(`^[\w@.+/-]+(:[\w@.+-][\w@.+/-]*)?$`)
	versions := "[tools]\n"
	for _, name := range slices.Sorted(maps.Keys(settings.Tools)) {
		list, ok := settings.Tools[name].([]any)
		if !ok {
			list = append(list, settings.Tools[name])
		}
		var quoted []string
		for _, item := range list {
			if table, ok := item.(map[string]any); ok {
				item = table["version"]
			}
			if version, ok := item.(string); ok && plain.MatchString(version) {
				quoted = append(quoted, `"`+version+`"`)
			}
		}
		if plain.MatchString(name) && len(quoted) > 0 {
			versions += fmt.Sprintf("%q = [%s]\n", name, strings.Join(quoted, ", "))
		}
	}
	return versions
}
