package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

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
	// No filter runs for a room that works in place. The end of its run puts such files back instead.
	if w.traits.InPlace {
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
