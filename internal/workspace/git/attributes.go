package git

import (
	"context"
	"slices"
	"strings"
)

// PrivateFilters returns the names of the user's filters that may decrypt, which is all but Git LFS.
func PrivateFilters(settings []Setting) map[string]bool {
	filters := map[string]bool{}
	for _, s := range settings {
		name, option, ok := cutFilterKey(s.Key)
		if ok && name != "" && name != "lfs" && option != "required" && s.Value != "" {
			filters[name] = true
		}
	}
	return filters
}

// FilteredPaths finds the paths to which the attributes of the work tree, or those of an index, give one of some filters.
func (p Project) FilteredPaths(ctx context.Context, indexFile string, filters map[string]bool, paths []string) (map[string]bool, error) {
	filtered := map[string]bool{}
	if len(filters) == 0 || len(paths) == 0 {
		return filtered, nil
	}
	for _, source := range [][]string{nil, {"--cached"}} {
		cmd := p.Command(ctx, slices.Concat([]string{"check-attr", "-z", "--stdin"}, source, []string{"filter"})...)
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+indexFile)
		cmd.Stdin = strings.NewReader(strings.Join(paths, "\x00") + "\x00")
		out, err := Output(cmd)
		if err != nil {
			return nil, err
		}
		found := map[string]string{}
		AddAttributes(found, out)
		for path, filter := range found {
			if filters[filter] {
				filtered[path] = true
			}
		}
	}
	return filtered, nil
}

// AddAttributes parses the output of git check-attr -z, and adds to found the value for each path that has one.
func AddAttributes(found map[string]string, checkAttr string) {
	for record := range slices.Chunk(strings.Split(checkAttr, "\x00"), 3) {
		if len(record) == 3 && record[2] != "unspecified" && record[2] != "unset" {
			found[record[0]] = record[2]
		}
	}
}

// CommandWithoutFilters is Command with each of the user's filters off, except the one named spared.
func (p Project) CommandWithoutFilters(ctx context.Context, spared string, args ...string) (*Cmd, error) {
	settings, err := p.ReadSettings(ctx)
	var off []string
	for _, s := range settings {
		if name, _, ok := cutFilterKey(s.Key); ok && (spared == "" || name != spared) {
			off = append(off, "--config-env="+s.Key+"=ROOM_NOTHING")
		}
	}
	cmd := p.Command(ctx, append(off, args...)...)
	cmd.Env = append(cmd.Env, "ROOM_NOTHING=")
	return cmd, err
}

// cutFilterKey splits the key filter.NAME.OPTION, and reports whether it has that form.
func cutFilterKey(key string) (name, option string, ok bool) {
	rest, isFilter := strings.CutPrefix(key, "filter.")
	dot := strings.LastIndexByte(rest, '.')
	if !isFilter || dot < 0 {
		return "", "", false
	}
	return rest[:dot], rest[dot+1:], true
}
