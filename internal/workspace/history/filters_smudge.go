package history

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// CheckOutBlobs stores the files that blobs would become at their paths. Without smudge, the user's filters stay off.
// A blob that git does not have is left out, and anything but a file or link is absent.
func CheckOutBlobs(
	ctx context.Context, w *store.Workspace, r store.Repo, b git.Bare, blobs map[string]git.Blob, smudge bool,
) (map[string]content.Digest, error) {
	raw, err := storeBlobs(ctx, w, b, blobs)
	if err != nil {
		return nil, err
	}
	paths := xmaps.SortedKeys(blobs)
	converted, err := Attributes(ctx, r, paths, "text", "eol", "crlf", "ident", "working-tree-encoding")
	if err != nil {
		return nil, err
	}
	var filters map[string]string
	if smudge {
		if filters, err = FiltersAt(ctx, w, r, paths); err != nil {
			return nil, err
		}
		maps.DeleteFunc(filters, func(path, filter string) bool { return !MaySmudge(w, r.At+path, filter) })
	}
	autocrlf, _ := r.Git(ctx, "config", "--type=bool-or-str", "core.autocrlf") // it may not be set
	files := map[string]content.Digest{}
	for path, file := range blobs {
		if !file.Kind.IsFile() {
			files[path] = content.Digest{}
			continue
		}
		c, found := raw[file.ID]
		if !found {
			continue
		}
		c.Kind = file.Kind
		mayConvert := autocrlf == "true" || converted[path] != "" || filters[path] != ""
		if mayConvert && file.Kind != content.Link {
			if asProject, _, _ := content.Matches(w.Host, r.At+path, c, content.NoInfo); !asProject {
				if c, err = convert(ctx, w, r, b, path, filters[path], file); err != nil {
					return nil, fmt.Errorf("checking out %s: %w", r.At+path, err)
				}
			}
		}
		files[path] = c
	}
	return files, nil
}

// storeBlobs stores the files among blobs as git has them, and returns their contents by object name.
func storeBlobs(ctx context.Context, w *store.Workspace, b git.Bare, blobs map[string]git.Blob) (map[string]content.Digest, error) {
	var ids []string
	for _, file := range blobs {
		if file.Kind.IsFile() {
			ids = append(ids, file.ID)
		}
	}
	raw := map[string]content.Digest{}
	err := b.Blobs(ctx, ids, func(id string, size int64, data io.Reader) (err error) {
		raw[id], err = w.Contents().AddData(data, size)
		return err
	})
	return raw, err
}

// MaySmudge reports whether the room may have a file as a filter gives it. Any but Git LFS could decrypt.
func MaySmudge(w *store.Workspace, name, filter string) bool {
	return filter == "lfs" || w.ActiveIncludes.Covers(name)
}

// convert stores a blob as git would check it out: with its line ends, and through the filter if one is named.
func convert(
	ctx context.Context, w *store.Workspace, r store.Repo, b git.Bare, path, filter string, file git.Blob,
) (c content.Digest, err error) {
	args := []string{"cat-file", "--filters", "--path=" + path, file.ID}
	var cmd *git.Cmd
	if filter != "" {
		cmd, err = filterGit(ctx, w, r, b, path, filter, args...)
	} else {
		cmd, err = r.CommandWithoutFilters(ctx, "", args...)
		cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+b.Dir+"/objects")
	}
	if err != nil {
		return c, err
	}
	output, err := Spool(w, func(f *os.File) error {
		cmd.Stdout = f
		return git.Run(cmd)
	})
	if err != nil {
		return c, err
	}
	defer output.Close()
	info, err := output.Stat()
	if err != nil {
		return c, err
	}
	c, err = w.Contents().AddData(output, info.Size())
	c.Kind = file.Kind
	return c, err
}

// ReasonStoredForm is why a file that the room has checked out without the user's filter is not applied.
const ReasonStoredForm = "it is in the form that git stores, and not as your filter gives it"

// Spool gives a file with no name that holds what fill writes. Unlike a pipe, it is whole even if room is killed.
func Spool(w *store.Workspace, fill func(*os.File) error) (*os.File, error) {
	f, err := os.CreateTemp(w.Path(store.ContentsDir), "")
	if err != nil {
		return nil, err
	}
	err = os.Remove(f.Name())
	if err == nil {
		err = fill(f)
	}
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		f.Close()
	}
	return f, err
}
