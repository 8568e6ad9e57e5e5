package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/store"
)

// A filter, such as git-crypt, gives a file a stored form that differs from its working form. A room has none of the
// user's filters, so its git commits working forms and checks out stored ones. Both are put right on the way out.
// Only the project's own attributes and settings choose what runs for that.

// Attributes runs git check-attr in the project with args, which name attributes. It returns a value for each path that has any
// of them set.
func Attributes(ctx context.Context, r store.Repo, paths []string, args ...string) (map[string]string, error) {
	found := map[string]string{}
	if len(paths) == 0 {
		return found, nil
	}
	cmd := r.Command(ctx, append([]string{"check-attr", "-z", "--stdin"}, args...)...)
	cmd.Stdin = strings.NewReader(strings.Join(paths, "\x00") + "\x00")
	out, err := git.Output(cmd)
	git.AddAttributes(found, out)
	return found, err
}

// FiltersAt names the user's filter for each of the paths that has one.
func FiltersAt(ctx context.Context, w *store.Workspace, r store.Repo, paths []string) (map[string]string, error) {
	args := []string{"filter"}
	// A room that works in place can change the files that hold attributes, but not the project's index.
	if w.Traits.EditsProject {
		args = []string{"--cached", "filter"}
	}
	filters, err := Attributes(ctx, r, paths, args...)
	if err != nil || len(filters) == 0 {
		return nil, err
	}
	settings, err := r.ReadSettings(ctx)
	maps.DeleteFunc(filters, func(_, filter string) bool { return !hasFilter(settings, filter) })
	return filters, err
}

// hasFilter reports whether the settings give a filter a command that makes the stored form.
func hasFilter(settings []git.Setting, filter string) bool {
	return slices.ContainsFunc(settings, func(s git.Setting) bool {
		return s.Value != "" && (s.Key == "filter."+filter+".clean" || s.Key == "filter."+filter+".process")
	})
}

// FiltersToStore is FiltersAt with the filters that the base's commit gives. The room's work was made for that, and must not
// be stored bare because the project is on a branch that has no such attributes.
func FiltersToStore(ctx context.Context, w *store.Workspace, h *History, paths []string) (map[string]string, error) {
	filters, err := FiltersAt(ctx, w, h.Repo, paths)
	if base := h.ProjectBase(); err != nil || base == "" || base == h.ProjectTip {
		return filters, err
	}
	atBase, err := h.FiltersIn(ctx, h.ProjectBase(), nil, paths)
	maps.Copy(atBase, filters)
	return atBase, err
}

// FiltersIn names the user's filter, Git LFS aside, that the attributes in an edited tree give each of the paths.
func (h *History) FiltersIn(ctx context.Context, tree string, edits map[string]string, paths []string) (map[string]string, error) {
	filters := map[string]string{}
	settings, err := h.ReadSettings(ctx)
	isFilterSetting := func(s git.Setting) bool {
		return strings.HasPrefix(s.Key, "filter.") && !strings.HasPrefix(s.Key, "filter.lfs.")
	}
	if err != nil || len(paths) == 0 || !slices.ContainsFunc(settings, isFilterSetting) {
		return filters, err
	}
	objects := store.RebaseRepo(h.Bare, h.Repo)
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
	git.AddAttributes(filters, out)
	maps.DeleteFunc(filters, func(_, filter string) bool { return filter == "lfs" || !hasFilter(settings, filter) })
	return filters, err
}

// filterGit prepares a git that runs one of the user's filters for a path, and fails if that does.
func filterGit(ctx context.Context, w *store.Workspace, r store.Repo, b git.Bare, path, filter string, args ...string) (*git.Cmd, error) {
	if w.Traits.EditsProject && filter != "lfs" {
		return nil, fmt.Errorf("its filter %.80q may run a file of the project's, which a direct room can change", filter)
	}
	settings, err := r.ReadSettings(ctx)
	if err != nil {
		return nil, err
	}
	if err := RefuseRoomsSettings(w, r.Project, settings, "filter."+filter+".", objects.LFSExtensions); err != nil {
		return nil, err
	}
	now, err := Attributes(ctx, r, []string{path}, "filter")
	if err != nil {
		return nil, err
	}
	if now[path] == "" { // only the base's commit gives it the filter: see FiltersToStore
		if err := os.WriteFile(b.Dir+"/attributes", []byte("* filter="+filter+"\n"), 0o600); err != nil {
			return nil, err
		}
		args = append([]string{"-c", "core.attributesFile=" + b.Dir + "/attributes"}, args...)
	}
	options := []string{"-c", "core.safecrlf=false", "--config-env=filter." + filter + ".required=ROOM_TRUE"}
	cmd, err := r.CommandWithoutFilters(ctx, filter, append(options, args...)...)
	cmd.Env = append(cmd.Env, "ROOM_TRUE=true", "GIT_OBJECT_DIRECTORY="+b.Dir+"/objects")
	return cmd, err
}

// IsStoredForm reports whether a blob is what the user's git has stored for this path, or for another with a filter.
func IsStoredForm(ctx context.Context, w *store.Workspace, r store.Repo, path, id string) (bool, error) {
	staged, err := StagedAt(ctx, w, []string{r.At + path})
	if err != nil || staged[r.At+path] == id || git.ParseBlob(r.Staged[path]).ID == id {
		return err == nil, err
	}
	borrowed, err := w.OpenBare("blobs", r.IDSize())
	if err != nil || !borrowed.HasObject(ctx, id) {
		return false, errors.Join(err, context.Cause(ctx))
	}
	names, err := r.Git(ctx, "log", "--branches", "--tags", "--remotes", "--ignore-missing", "HEAD", "-m", "-n20",
		"--find-object="+id, "--format=", "--name-only", "-z", "--no-renames", "--no-show-signature", "--")
	if err != nil {
		return false, err
	}
	filters, err := FiltersAt(ctx, w, r, strings.FieldsFunc(names, func(c rune) bool { return c == 0 }))
	return len(filters) > 0, err
}
