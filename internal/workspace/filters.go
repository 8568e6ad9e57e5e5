package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// A filter, such as git-crypt, gives a file a stored form that differs from its working form. A room has none of the
// user's filters, so its git commits working forms and checks out stored ones. Both are put right on the way out.
// Only the project's own attributes and settings choose what runs for that.

// attributes gives those of the named ones that are set, for each path that has any.
func (r repo) attributes(ctx context.Context, paths []string, args ...string) (map[string]string, error) {
	found := map[string]string{}
	if len(paths) == 0 {
		return found, nil
	}
	cmd := r.gitCommand(ctx, append([]string{"check-attr", "-z", "--stdin"}, args...)...)
	cmd.Stdin = strings.NewReader(strings.Join(paths, "\x00") + "\x00")
	out, err := gitOutput(cmd)
	addAttributes(found, out)
	return found, err
}

func addAttributes(found map[string]string, checkAttr string) {
	for record := range slices.Chunk(strings.Split(checkAttr, "\x00"), 3) {
		if len(record) == 3 && record[2] != "unspecified" && record[2] != "unset" {
			found[record[0]] = record[2]
		}
	}
}

// filtersAt names the user's filter for each of the paths that has one.
func (w *Workspace) filtersAt(ctx context.Context, r repo, paths []string) (map[string]string, error) {
	args := []string{"filter"}
	// A room that works in place can change the files that hold attributes, but not the project's index.
	if w.traits.InPlace {
		args = []string{"--cached", "filter"}
	}
	filters, err := r.attributes(ctx, paths, args...)
	if err != nil || len(filters) == 0 {
		return nil, err
	}
	settings, err := r.readSettings(ctx)
	maps.DeleteFunc(filters, func(_, filter string) bool { return !hasFilter(settings, filter) })
	return filters, err
}

func hasFilter(settings []setting, filter string) bool {
	return slices.ContainsFunc(settings, func(s setting) bool {
		return s.value != "" && (s.key == "filter."+filter+".clean" || s.key == "filter."+filter+".process")
	})
}

// filtersToStore is filtersAt with the filters that the base's commit gives. The room's work was made for that, and must not
// be stored bare because the project is on a branch that has no such attributes.
func (w *Workspace) filtersToStore(ctx context.Context, h *history, paths []string) (map[string]string, error) {
	filters, err := w.filtersAt(ctx, h.repo, paths)
	if base := h.projectBase(); err != nil || base == "" || base == h.projectTip {
		return filters, err
	}
	atBase, err := h.filtersIn(ctx, h.projectBase(), nil, paths)
	maps.Copy(atBase, filters)
	return atBase, err
}

// filtersIn names the user's filter, Git LFS aside, that the attributes in an edited tree give each of the paths.
func (h *history) filtersIn(ctx context.Context, tree string, edits map[string]string, paths []string) (map[string]string, error) {
	filters := map[string]string{}
	settings, err := h.readSettings(ctx)
	if err != nil || len(paths) == 0 || !slices.ContainsFunc(settings, func(s setting) bool {
		return strings.HasPrefix(s.key, "filter.") && !strings.HasPrefix(s.key, "filter.lfs.")
	}) {
		return filters, err
	}
	objects := h.bare.objects(h.repo)
	if tree == "" {
		tree, err = objects.Store("tree", nil)
	}
	if err == nil {
		_, err = objects.EditTree(ctx, tree, edits) // which leaves it in the index
	}
	if err != nil {
		return filters, err
	}
	out, err := objects.Git(ctx, strings.Join(paths, "\x00")+"\x00", "check-attr", "--cached", "-z", "--stdin", "filter")
	addAttributes(filters, out)
	maps.DeleteFunc(filters, func(_, filter string) bool { return filter == "lfs" || !hasFilter(settings, filter) })
	return filters, err
}

// filterGit prepares a git that runs one of the user's filters for a path, and fails if that does.
func (w *Workspace) filterGit(ctx context.Context, r repo, b bare, path, filter string, args ...string) (*gitCmd, error) {
	if w.traits.InPlace && filter != "lfs" {
		return nil, fmt.Errorf("its filter %.80q may run a file of the project's, which a direct room can change", filter)
	}
	settings, err := r.readSettings(ctx)
	if err = errors.Join(err, w.refuseRoomsSettings(r.Project, settings, "filter."+filter+".", lfsExtensions)); err != nil {
		return nil, err
	}
	if now, err := r.attributes(ctx, []string{path}, "filter"); err != nil {
		return nil, err
	} else if now[path] == "" { // see filtersToStore
		if err := os.WriteFile(b.dir+"/attributes", []byte("* filter="+filter+"\n"), 0o600); err != nil {
			return nil, err
		}
		args = append([]string{"-c", "core.attributesFile=" + b.dir + "/attributes"}, args...)
	}
	cmd, err := r.gitWithoutFilters(ctx, filter, append([]string{"-c", "core.safecrlf=false", "--config-env=filter." + filter + ".required=ROOM_TRUE"}, args...)...)
	cmd.Env = append(cmd.Env, "ROOM_TRUE=true", "GIT_OBJECT_DIRECTORY="+b.dir+"/objects")
	return cmd, err
}

// isStored reports whether a blob is what the user's git has stored for this path, or for another with a filter.
func (w *Workspace) isStored(ctx context.Context, r repo, path, id string) (bool, error) {
	staged, err := w.stagedAt(ctx, []string{r.at + path})
	if err != nil || staged[r.at+path] == id || parseBlob(r.Staged[path]).id == id {
		return err == nil, err
	}
	borrowed, err := w.openBare("blobs", r.hashSize())
	if err != nil || !borrowed.has(ctx, id) {
		return false, errors.Join(err, context.Cause(ctx))
	}
	names, err := r.git(ctx, "log", "--branches", "--tags", "--remotes", "--ignore-missing", "HEAD", "-m", "-n20", "--find-object="+id, "--format=", "--name-only", "-z", "--no-renames", "--no-show-signature", "--")
	filters, filtersErr := w.filtersAt(ctx, r, strings.FieldsFunc(names, func(c rune) bool { return c == 0 }))
	return len(filters) > 0, errors.Join(err, filtersErr)
}
