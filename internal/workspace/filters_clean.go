package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
)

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
