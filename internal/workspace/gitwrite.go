package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// All that room puts into a repository of the user's is written here, by host git: objects, an index and a ref.

// In the repository while that happens.
const (
	stagedIndex = stagingPrefix + "index"
	quarantine  = "objects/" + stagingPrefix + "objects"
)

// writeGit runs a git that changes a repository. It has its own process group and shares the turn, so
// that if room is killed it finishes, and the next command waits for that.
func (w *writer) writeGit(ctx context.Context, p Project, input *os.File, env []string, args ...string) error {
	// Git may look at files as it writes an index, and the room's .gitattributes could choose a filter for that.
	cmd, err := p.gitWithoutFilters(context.WithoutCancel(ctx), "", args...)
	if err != nil {
		return err
	}
	cmd.Env, cmd.ExtraFiles = append(cmd.Env, env...), []*os.File{w.lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if input != nil {
		cmd.Stdin = input
	}
	return runGit(cmd)
}

// gitWithoutFilters is gitCommand with each of the user's filters off, but for the one that is spared.
func (p Project) gitWithoutFilters(ctx context.Context, spared string, args ...string) (*gitCmd, error) {
	settings, err := p.readSettings(ctx)
	var off []string
	for _, s := range settings {
		if rest, ok := strings.CutPrefix(s.key, "filter."); ok && strings.Contains(rest, ".") && (spared == "" || rest[:strings.LastIndexByte(rest, '.')] != spared) {
			off = append(off, "--config-env="+s.key+"=ROOM_NOTHING")
		}
	}
	cmd := p.gitCommand(ctx, append(off, args...)...)
	cmd.Env = append(cmd.Env, "ROOM_NOTHING=")
	return cmd, err
}

// spool gives a file with no name that holds what fill writes. Unlike a pipe, it is whole even if room is killed.
func (w *Workspace) spool(fill func(*os.File) error) (*os.File, error) {
	f, err := os.CreateTemp(w.path(baseDir), "")
	if err != nil {
		return nil, err
	}
	if err = errors.Join(os.Remove(f.Name()), fill(f)); err == nil {
		_, err = f.Seek(0, 0)
	}
	if err != nil {
		f.Close()
	}
	return f, err
}

func (w *writer) expect(m move) error {
	w.Moves, w.Since = append(w.Moves, m), time.Now().UnixNano()
	return w.noteLitter()
}

// sendHistories gives the project the objects that the moves need.
func (w *writer) sendHistories(ctx context.Context, histories []*history, moves []move) error {
	for _, m := range moves {
		h := histories[slices.IndexFunc(histories, func(h *history) bool { return h.at == m.At })]
		if err := errors.Join(w.expect(m), w.sendObjects(ctx, h, m.New), w.sendLFS(ctx, h)); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) sendObjects(ctx context.Context, h *history, commit string) error {
	host, err := h.readRefs(ctx)
	if err = errors.Join(err, w.borrowObjects(ctx, h.Project)); err != nil {
		return err
	}
	objects, err := h.bare.walk(ctx, []string{commit}, host.tips(), "rev-list", "--objects", "--no-object-names")
	if err != nil || objects == "" {
		return err
	}
	pack, err := w.spool(func(f *os.File) error {
		cmd := h.bare.git(ctx, "pack-objects", "-q", "--stdout")
		cmd.Stdin, cmd.Stdout = strings.NewReader(objects+"\n"), f
		return runGit(cmd)
	})
	if err != nil {
		return err
	}
	defer pack.Close()
	dir := filepath.Join(h.commonDir, quarantine)
	if err := os.MkdirAll(dir+"/pack", 0o777); err != nil {
		return err
	}
	if err := w.writeGit(ctx, h.Project, pack, []string{"GIT_OBJECT_DIRECTORY=" + dir}, "index-pack", "--stdin"); err != nil {
		return err
	}
	return errors.Join(h.releaseQuarantine(), w.borrowObjects(ctx, h.Project))
}

// releaseQuarantine moves a pack that git has finished in among the others, and removes one that it has not.
func (r repo) releaseQuarantine() error {
	dir, packs := filepath.Join(r.commonDir, quarantine), filepath.Join(r.commonDir, "objects/pack")
	entries, _ := os.ReadDir(dir + "/pack")
	for _, e := range entries {
		name, finished := strings.CutSuffix(e.Name(), ".idx")
		if !finished || !strings.HasPrefix(name, "pack-") {
			continue
		}
		if err := os.MkdirAll(packs, 0o777); err != nil {
			return err
		}
		for _, part := range []string{".pack", ".rev", ".idx"} { // git finds a pack by its index, so that goes last
			if err := os.Rename(dir+"/pack/"+name+part, packs+"/"+name+part); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return os.RemoveAll(dir)
}

// move edits the index and then sets the ref. Doing it again is harmless.
func (w *writer) move(ctx context.Context, m move, message string) error {
	r, ok := w.repoAt(m.At)
	if !ok {
		return fmt.Errorf("%s is no longer a repository", r.Root)
	}
	if err := w.expect(m); err != nil {
		return err
	}
	if now, err := r.lookUp(ctx, m.Ref); errors.Is(err, ErrNoAnswer) {
		return err
	} else if now != m.Old {
		return fmt.Errorf("%s moved just now", shortRef(m.Ref))
	}
	if m.Current && len(m.Index) > 0 {
		if err := w.editIndex(ctx, r, m.Index); err != nil {
			return err
		}
	}
	args := []string{m.Ref, m.New, m.Old}
	switch m.New {
	case m.Old:
		return nil
	case "":
		args = []string{"-d", m.Ref, m.Old}
	}
	if err := w.expect(m); err != nil { // the index may have taken a while
		return err
	}
	err := w.writeGit(ctx, r.Project, nil, nil, append([]string{"update-ref", "--no-deref", "-m", message}, args...)...)
	if errors.Is(err, ErrNoAnswer) {
		r.removeStaleLocks(m, time.Unix(0, w.Since))
	}
	return err
}

// stagedEntries reads an index, at the paths if any are given. An unmerged path gets an entry that equals no other.
func (r repo) stagedEntries(ctx context.Context, file string, paths ...string) (map[string]indexEntry, error) {
	cmd := r.gitCommand(ctx, append([]string{"ls-files", "--stage", "-t", "-z", "--"}, paths...)...)
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+file)
	out, err := gitOutput(cmd)
	entries := map[string]indexEntry{}
	for record := range strings.SplitSeq(out, "\x00") {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 4 && fields[3] == "0" {
			entries[name] = indexEntry{fields[1] + " " + fields[2], fields[0] == "S"}
		} else if len(fields) == 4 {
			entries[name] = indexEntry{Blob: "unmerged"}
		}
	}
	return entries, err
}

// editIndex makes those of the edits whose old entry is still there. Git works on a copy, which then
// takes the index's lock by a link. So a lock that a kill leaves behind is known to be ours.
func (w *writer) editIndex(ctx context.Context, r repo, edits []indexEdit) error {
	index, staged := filepath.Join(r.gitDir, "index"), filepath.Join(r.gitDir, stagedIndex)
	defer r.removeStagedIndex()
	before, _ := os.Stat(index)
	if data, err := os.ReadFile(index); err == nil && before != nil {
		if err := errors.Join(os.WriteFile(staged, data, before.Mode()), os.Chtimes(staged, time.Time{}, before.ModTime())); err != nil {
			return err
		}
	}
	entries, err := r.stagedEntries(ctx, staged)
	if err != nil {
		return err
	}
	var removals, additions, sparse string
	for _, e := range edits {
		switch {
		case entries[e.Path].Blob != e.Old.Blob:
		case e.New.Blob == "":
			removals += "0 " + strings.Repeat("00", r.hashSize()) + "\t" + e.Path + "\x00"
		case e.New.Sparse:
			sparse += e.Path + "\x00"
			fallthrough
		default:
			additions += e.New.Blob + "\t" + e.Path + "\x00"
		}
	}
	if removals+additions == "" {
		return nil
	}
	env := []string{"GIT_INDEX_FILE=" + staged}
	for _, update := range [][2]string{{removals + additions, "-z --index-info"}, {sparse, "--skip-worktree -z --stdin"}} {
		input, err := w.spool(func(f *os.File) error { _, err := f.WriteString(update[0]); return err })
		if err != nil {
			return err
		}
		err = w.writeGit(ctx, r.Project, input, env, strings.Fields("update-index "+update[1])...)
		if input.Close(); err != nil {
			return err
		}
	}
	_ = w.writeGit(ctx, r.Project, nil, env, "update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh") // or the next git status does
	if err := lockWith(staged, index+".lock"); err != nil {
		return err
	}
	if now, _ := os.Stat(index); (now != nil || before != nil) && (!os.SameFile(now, before) || now.ModTime() != before.ModTime()) {
		os.Remove(index + ".lock")
		return errors.New("another git changed the index just now")
	}
	return os.Rename(index+".lock", index)
}

func lockWith(file, lock string) error {
	err := os.Link(file, lock)
	if err != nil && !errors.Is(err, fs.ErrExist) { // this filesystem has no links
		var f *os.File
		if f, err = os.OpenFile(lock, os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			err = cmp.Or(f.Close(), os.Rename(file, lock))
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("another git holds %s", lock)
	}
	return err
}

func (r repo) removeStagedIndex() {
	staged, lock := filepath.Join(r.gitDir, stagedIndex), filepath.Join(r.gitDir, "index.lock")
	ours, _ := os.Lstat(staged)
	if held, _ := os.Lstat(lock); os.SameFile(ours, held) {
		os.Remove(lock)
	}
	os.Remove(staged + ".lock")
	os.Remove(staged)
}
