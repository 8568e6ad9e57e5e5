package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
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
	if w.config.Mode == Direct { // where the room can change the files that hold attributes, and not the index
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
	if w.config.Mode == Direct && filter != "lfs" {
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

// cleanBlobs adds to a plan's substitutes the stored form of each filtered file in some commits.
func (w *Workspace) cleanBlobs(ctx context.Context, h *history, tip string, since []string, substitutes map[string]func(string) string) error {
	raw, err := h.bare.walk(ctx, []string{tip}, since, "log", "-z", "--format=", "--raw", "--root", "-m", "--no-renames", "--no-abbrev")
	if err != nil {
		return err
	}
	versions := map[string][]string{}
	for _, c := range parseRaw(raw) {
		versions[c.Path] = append(versions[c.Path], c.Old, c.New)
	}
	filters, err := w.filtersToStore(ctx, h, sortedKeys(versions))
	if err != nil {
		return err
	}
	for path, filter := range filters {
		cleaned := map[string]string{}
		for _, entry := range slices.Compact(slices.Sorted(slices.Values(versions[path]))) {
			b := parseBlob(entry)
			if b.kind != plain && b.kind != executable {
				continue
			}
			id, err := w.clean(ctx, h, path, filter, b.id)
			if err != nil {
				return Findingf("%s cannot be stored as your git would: %w; apply it by its path, and commit it yourself", h.at+path, err)
			} else if id != b.id {
				cleaned[entry] = fmt.Sprintf("%o %s", b.kind, id)
			}
		}
		if len(cleaned) > 0 {
			substitutes[path] = func(entry string) string {
				if stored, ok := cleaned[entry]; ok {
					return stored
				}
				return entry
			}
		}
	}
	return nil
}

// clean gives the stored form of a blob, which may be in that form already.
func (w *Workspace) clean(ctx context.Context, h *history, path, filter, id string) (string, error) {
	if filter == "lfs" && h.bare.isLFSPointer(ctx, id) {
		return id, nil
	}
	if is, err := w.isStored(ctx, h.repo, path, id); is || err != nil {
		return id, err
	}
	if filter != "lfs" && w.survivesFilter(ctx, h, path, filter, id) { // as one does that the room has pulled
		// Any text survives a filter that only swaps bytes.
		probe, err := h.bare.objects(h.repo).Store("blob", []byte("Any text at all, 0123456789.\n"))
		if err != nil || !w.survivesFilter(ctx, h, path, filter, probe) {
			return id, err
		}
	}
	var filtered string
	err := h.bare.blobs(ctx, []string{id}, func(_ string, _ int64, data io.Reader) (err error) {
		filtered, err = w.runClean(ctx, h, path, filter, data)
		return err
	})
	if err == nil && !isObjectName(filtered) {
		err = errors.New("git does not have it")
	}
	return filtered, err
}

func (w *Workspace) runClean(ctx context.Context, h *history, path, filter string, data io.Reader) (id string, err error) {
	cmd, err := w.filterGit(ctx, h.repo, h.bare, path, filter, "hash-object", "-w", "--stdin", "--path="+path)
	if err != nil {
		return "", err
	}
	cmd.Stdin = data
	return gitOutput(cmd)
}

// survivesFilter reports whether a blob checks out as something else, and is stored as itself again.
func (w *Workspace) survivesFilter(ctx context.Context, h *history, path, filter, id string) bool {
	cmd, err := w.filterGit(ctx, h.repo, h.bare, path, filter, "cat-file", "--filters", "--path="+path, id)
	if err != nil {
		return false
	}
	var working bytes.Buffer
	cmd.Stdout = &working
	if runGit(cmd) != nil || h.blobID(working.Bytes()) == id || h.blobID(bytes.ReplaceAll(working.Bytes(), []byte("\r\n"), []byte("\n"))) == id {
		return false
	}
	stored, _ := w.runClean(ctx, h, path, filter, &working) // then it has not
	return stored == id
}

// newlyFiltered lists those of the files to which only the room's own attributes, committed or not, give a filter of the user's.
func (w *Workspace) newlyFiltered(ctx context.Context, h *history, changes []Change, files []treeChange) ([]string, error) {
	isAttributes := func(path string) bool { return strings.HasSuffix("/"+path, "/.gitattributes") }
	var paths []string
	for _, c := range files {
		if c.New != "" && !isAttributes(c.Path) {
			paths = append(paths, c.Path)
		}
	}
	edits := map[string]string{}
	for _, c := range changes {
		if path, inside := strings.CutPrefix(c.Path, h.at); inside && isAttributes(path) {
			data, _ := w.view().ReadFile(c.Path, maxIgnoreFile) // it may be gone
			id, err := h.bare.objects(h.repo).Store("blob", data)
			if edits[path] = fmt.Sprintf("%o %s", plain, id); err != nil {
				return nil, err
			}
		}
	}
	if len(edits) == 0 && !slices.ContainsFunc(h.touched, func(c treeChange) bool { return isAttributes(c.Path) }) {
		return nil, nil
	}
	rooms, err := h.filtersIn(ctx, h.roomTip, edits, paths)
	projects, projectsErr := w.filtersToStore(ctx, h, paths)
	maps.DeleteFunc(rooms, func(path, filter string) bool { return filter == projects[path] })
	return prefixed(h.at, sortedKeys(rooms)), errors.Join(err, projectsErr)
}

// refuseUnfiltered keeps a new file from being stored bare that the room means to be filtered. It may be a secret.
func (w *Workspace) refuseUnfiltered(ctx context.Context, h *history, changes []Change, files []treeChange) error {
	added := slices.DeleteFunc(slices.Clone(files), func(c treeChange) bool { return c.Old != "" })
	names, err := w.newlyFiltered(ctx, h, changes, added)
	if len(names) > 0 {
		return Findingf("%s", adviseUnfiltered(names))
	}
	return err
}

func adviseUnfiltered(names []string) string {
	return fmt.Sprintf("only the room's attributes give %s a filter, so git would store that unfiltered; first apply .gitattributes by its path", text.List(names))
}

// checkOutBlobs stores the files that blobs would become at their paths. Without smudge, the user's filters stay off.
// A blob that git does not have is left out, and anything but a file or link is absent.
func (w *Workspace) checkOutBlobs(ctx context.Context, r repo, b bare, blobs map[string]blob, smudge bool) (map[string]content, error) {
	var ids []string
	for _, file := range blobs {
		if file.kind.isFile() {
			ids = append(ids, file.id)
		}
	}
	raw := map[string]content{}
	if err := b.blobs(ctx, ids, func(id string, size int64, data io.Reader) (err error) {
		raw[id], err = w.put(source{io.NopCloser(data), safefs.Info{Size: size}}, baseDir)
		return err
	}); err != nil {
		return nil, err
	}
	paths := sortedKeys(blobs)
	converted, err := r.attributes(ctx, paths, "text", "eol", "crlf", "ident", "working-tree-encoding")
	if err != nil {
		return nil, err
	}
	var filters map[string]string
	if smudge {
		if filters, err = w.filtersAt(ctx, r, paths); err != nil {
			return nil, err
		}
		maps.DeleteFunc(filters, func(path, filter string) bool { return !w.maySmudge(r.at+path, filter) })
	}
	autocrlf, _ := r.git(ctx, "config", "--type=bool-or-str", "core.autocrlf") // it may not be set
	files := map[string]content{}
	for path, file := range blobs {
		c, found := raw[file.id]
		if c.Kind = file.kind; !file.kind.isFile() {
			c, found = content{}, true
		} else if found && file.kind != link && (autocrlf == "true" || converted[path] != "" || filters[path] != "") {
			if asProject, _, _ := holds(w.host, r.at+path, c, noInfo); !asProject {
				if c, err = w.convert(ctx, r, b, path, filters[path], file); err != nil {
					return nil, fmt.Errorf("checking out %s: %w", r.at+path, err)
				}
			}
		}
		if found {
			files[path] = c
		}
	}
	return files, nil
}

// maySmudge reports whether the room may have a file as a filter gives it. Any but Git LFS could decrypt.
func (w *Workspace) maySmudge(name, filter string) bool {
	return filter == "lfs" || w.including.covers(name)
}

// convert stores a blob as git would check it out: with its line ends, and through the filter if one is named.
func (w *Workspace) convert(ctx context.Context, r repo, b bare, path, filter string, file blob) (c content, err error) {
	args := []string{"cat-file", "--filters", "--path=" + path, file.id}
	var cmd *gitCmd
	if filter != "" {
		cmd, err = w.filterGit(ctx, r, b, path, filter, args...)
	} else {
		cmd, err = r.gitWithoutFilters(ctx, "", args...)
		cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+b.dir+"/objects")
	}
	if err != nil {
		return c, err
	}
	output, err := w.spool(func(f *os.File) error {
		cmd.Stdout = f
		return runGit(cmd)
	})
	if err != nil {
		return c, err
	}
	defer output.Close()
	info, err := output.Stat()
	if err != nil {
		return c, err
	}
	c, err = w.put(source{io.NopCloser(output), safefs.Info{Size: info.Size()}}, baseDir)
	c.Kind = file.kind
	return c, err
}

// storedChanges finds the changed files that are in their stored form, as git checkout leaves them in a room.
func (w *Workspace) storedChanges(ctx context.Context, r repo, changes []Change) (map[string]blob, error) {
	var paths []string
	for _, c := range changes {
		if path, inside := strings.CutPrefix(c.Path, r.at); inside && c.Status != Deleted && r.gitDir != "" {
			paths = append(paths, path)
		}
	}
	filters, err := w.filtersAt(ctx, r, paths)
	stored := map[string]blob{}
	for path, filter := range filters {
		limit := int64(maxChange)
		if filter == "lfs" {
			limit = maxLFSPointer
		}
		info, _ := w.own().Stat(r.at + path)
		data, unread := w.own().ReadFile(r.at+path, limit)
		if unread != nil {
			continue
		}
		is, storedErr := w.isStored(ctx, r, path, r.blobID(data))
		if err = errors.Join(err, storedErr); is {
			stored[path] = blob{kindOf(info.Mode), r.blobID(data)}
		}
	}
	return stored, err
}

const reasonStored = "it is in the form that git stores, and not as your filter gives it"

// planSmudge keeps the stored form of a file from replacing the user's. The room gets the working form, as its git would
// have written it with the filter. Where that cannot be, the file is left out, with no reason if it is no change at all.
func (w *Workspace) planSmudge(ctx context.Context, changes []Change) (rewrites []rewrite, leftOut []Skip, err error) {
	if w.config.Mode == Direct { // see restoreSmudged
		return nil, nil, nil
	}
	for _, r := range w.repos() {
		stored, err := w.storedChanges(ctx, r, changes)
		if err != nil {
			return nil, nil, err
		}
		for path, file := range stored {
			name := r.at + path
			working, err := w.workingForm(ctx, r, path, file)
			switch now, info, _ := readFile(w.own(), name); {
			case err != nil:
				leftOut = append(leftOut, Skip{name, reasonStored + ": " + err.Error()})
			case working == now:
			case !w.config.Running:
				rewrites = append(rewrites, rewrite{path: name, base: w.Files[name], file: working, write: true, perm: info.Mode.Perm()})
			case working == w.Files[name].file():
				leftOut = append(leftOut, Skip{Path: name})
			default:
				leftOut = append(leftOut, Skip{name, reasonStored + "; it can be applied once the room has stopped"})
			}
		}
	}
	return rewrites, leftOut, context.Cause(ctx)
}

func (w *Workspace) workingForm(ctx context.Context, r repo, path string, file blob) (content, error) {
	borrowed, err := w.openBare("blobs", r.hashSize())
	if err = errors.Join(err, w.borrowObjects(ctx, r.Project)); err != nil {
		return content{}, err
	}
	filters, err := w.filtersAt(ctx, r, []string{path})
	if err != nil {
		return content{}, err
	} else if !w.maySmudge(r.at+path, filters[path]) {
		return content{}, errors.New("the room has that only with --include")
	}
	files, err := w.checkOutBlobs(ctx, r, borrowed, map[string]blob{path: file}, true)
	if err == nil && !files[path].Kind.isFile() {
		err = errors.New("git does not have it")
	}
	return files[path], err
}

// restoreSmudged ends a direct run, in which the room's git may have put the stored form of a file in place of the user's.
// No filter can be run there, so the file goes back to what it was. It reports whether there was any.
func (w *Workspace) restoreSmudged(ctx context.Context, changes []Change) (restored bool, err error) {
	var steps []*step
	for _, r := range w.repos() {
		stored, err := w.storedChanges(ctx, r, changes)
		if err != nil {
			return false, err
		}
		for path := range stored {
			e := w.Files[r.at+path]
			if now, _, err := readFile(w.tree, r.at+path); err == nil && e.watched() && !e.InGit {
				steps = append(steps, &step{Path: r.at + path, from: now, to: e.file(), NewPerm: e.perm()})
			}
		}
	}
	if len(steps) == 0 {
		return false, nil
	}
	turn, err := w.takeTurn()
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, turn.end(ctx)) }()
	if _, err := w.planRestoring(ctx, steps); err != nil {
		return false, err
	}
	if err := turn.writeDirectly(ctx, steps); err != nil {
		return false, err
	}
	for _, s := range busy(steps) {
		w.Direct.Notes = append(w.Direct.Notes, Skip{s.Path, "the room's git put the form that git stores there, so it is back as it was before the run"})
	}
	return true, w.reconcileNow(ctx)
}

const maxLFSPointer = 1024

func (b bare) isLFSPointer(ctx context.Context, id string) (is bool) {
	_ = b.blobs(ctx, []string{id}, func(_ string, size int64, data io.Reader) error { // then the filter decides
		var text bytes.Buffer
		_, _ = io.CopyN(&text, data, maxLFSPointer)
		is = size < maxLFSPointer && lfsPointer().Match(text.Bytes())
		return nil
	})
	return is
}
