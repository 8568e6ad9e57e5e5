package workspace

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

// An overlay shows the project's own files, so by the time that a base is needed the user may have replaced it. Each
// start therefore records what the project holds: git's index, and the files that differ from that or are not in it.

// The most that a start records of uncommitted files, the newest first.
const (
	maxStartFiles = 10_000
	maxStartBytes = 256 << 20
)

// An indexed file is an entry of an index: its stat, and then its object's hash.
type indexed struct {
	entry   []byte
	written int64 // when its index was
}

func (i indexed) kind() kind { return kind(binary.BigEndian.Uint32(i.entry[24:])) }

func (i indexed) size() int64 { return int64(binary.BigEndian.Uint32(i.entry[36:])) }

func (i indexed) id() string { return hex.EncodeToString(i.entry[statSize:]) }

// describes reports whether the entry is up to date for a file. One that is as new as the index could have changed again unseen.
func (i indexed) describes(info safefs.Info) bool {
	return i.entry != nil && info.Mtime < i.written && sameStat(i.entry, info) && i.kind() == kindOf(info.Mode)
}

// addIndexed adds the files that an index says are checked out, if they are wanted.
func addIndexed(files map[string]indexed, r repo, index []byte, written int64, wanted func(name string) bool) {
	indexEntries(index, r.hashSize(), func(path, entry []byte) {
		file, name, flags := indexed{entry, written}, r.at+string(path), flagsOf(entry)
		if !flags.unmerged && !flags.skipWorkTree && file.kind().isFile() && len(path) > 0 && wanted(name) {
			files[name] = file
		}
	})
}

// recordStart notes what the project holds as a run begins. It reads only the files that it has not read as they are.
func (s *overlaySync) recordStart(ctx context.Context, v survey) error {
	start := startFiles{Indexes: v.indexes, Uncommitted: map[string]entry{}}
	l, tracked := v.listing, v.indexed
	files := s.uncommitted(l, tracked)
	// Tracked files come first, since the indexes are of use only if all of those are recorded.
	rank := func(f namedItem) int64 {
		if tracked[f.name].entry != nil {
			return math.MaxInt64
		}
		return f.Ctime
	}
	slices.SortFunc(files, func(a, b namedItem) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), strings.Compare(a.name, b.name))
	})
	var chosen []namedItem
	total := int64(0)
	for _, f := range files {
		isTracked := tracked[f.name].entry != nil
		switch {
		case len(chosen) >= maxStartFiles:
			start.Unrecorded = start.Unrecorded || isTracked
		case f.Size <= maxBase && total+f.Size <= maxStartBytes:
			chosen, total = append(chosen, f), total+f.Size
		case isTracked:
			start.Uncommitted[f.name] = entry{Base: unknownBase}
		}
	}
	start.Whole = len(chosen) == len(files) && len(l.unread) == 0
	var mu sync.Mutex
	err := withProgress(ctx, s.Workspace, "recording", chosen, func(f namedItem) error {
		e, err := s.startEntry(f, tracked[f.name])
		mu.Lock()
		defer mu.Unlock()
		start.Uncommitted[f.name] = e
		return err
	})
	if err == nil {
		s.Overlay.Start = start
	}
	return err
}

// storeIndexes keeps the index of each repository, and gives their entries.
func (s *overlaySync) storeIndexes() (indexes []storedIndex, tracked map[string]indexed, err error) {
	tracked = map[string]indexed{}
	for _, r := range s.repos() {
		shared, _ := filepath.Glob(text.Glob(r.gitDir) + "/sharedindex.*") // the pattern is sound
		if r.gitDir == "" || len(shared) > 0 {                             // a split index does not say plainly which entries hold
			continue
		}
		data, info, err := readIndexFile(filepath.Join(r.gitDir, "index"))
		if err != nil { // then all its files count as uncommitted
			continue
		}
		index := storedIndex{At: r.at, File: info}
		if i := slices.IndexFunc(s.Overlay.Start.Indexes, func(old storedIndex) bool { return old.At == r.at && old.File == info }); i >= 0 {
			index.Content = s.Overlay.Start.Indexes[i].Content
		}
		if !s.has(index.Content) {
			if index.Content, err = s.put(source{io.NopCloser(bytes.NewReader(data)), info}, baseDir); err != nil {
				return nil, nil, err
			}
		}
		if indexes = append(indexes, index); len(tracked) == 0 {
			tracked = make(map[string]indexed, len(data)/100)
		}
		addIndexed(tracked, r, data, info.Mtime, func(string) bool { return true })
	}
	return indexes, tracked, nil
}

func readIndexFile(path string) ([]byte, safefs.Info, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, noInfo, err
	}
	defer file.Close()
	info, err := safefs.StatOpen(int(file.Fd()))
	if err != nil {
		return nil, noInfo, err
	}
	data := make([]byte, info.Size)
	_, err = io.ReadFull(file, data)
	return data, info, err
}

// uncommitted lists the files that the indexes do not describe. A tracked one that is absent has no stat.
func (s *overlaySync) uncommitted(l *listing, tracked map[string]indexed) (files []namedItem) {
	found := len(l.unchanged)
	for name, it := range l.items {
		file, isTracked := tracked[name]
		if isTracked {
			found++
		}
		if isTracked && !file.describes(it.Info) || !isTracked && kindOf(it.Mode).isFile() && !it.ignored && !covered(s.hidden, name) {
			files = append(files, namedItem{name, it})
		}
	}
	if found == len(tracked) {
		return files
	}
	listed := make(map[string]bool, len(l.unchanged))
	for _, name := range l.unchanged {
		listed[name] = true
	}
	for name, file := range tracked { // the rest are deleted, or in ignored folders
		if _, present := l.items[name]; present || listed[name] {
			continue
		}
		if info, _ := s.host.Stat(name); !file.describes(info) {
			files = append(files, namedItem{name, item{Info: info}})
		}
	}
	return files
}

// startEntry gives what an uncommitted file holds, which it stores unless git has it.
func (s *overlaySync) startEntry(f namedItem, inIndex indexed) (entry, error) {
	if f.Info == noInfo || !kindOf(f.Mode).isFile() {
		return entry{}, nil
	}
	e := s.Overlay.Start.Uncommitted[f.name]
	if e.Host == f.Info && (e.InGit || s.has(e.Base)) {
		return e, nil
	}
	base, info, err := readFile(s.host, f.name)
	e = entry{Base: base, Host: settled(info), InGit: base.Size > 0 && inIndex.entry != nil && inIndex.id() == base.id()}
	if err == nil && !e.InGit {
		err = s.keep(s.host, f.name, base)
	}
	if passable(err) {
		return entry{Base: unknownBase}, nil
	}
	return e, err
}

// atStart gives what the project held at and below some paths when a run began, as far as that is known.
func (w *Workspace) atStart(start startFiles, tops map[string]bool) (uncommitted map[string]entry, tracked map[string]indexed) {
	uncommitted, tracked = map[string]entry{}, w.indexedAt(start, func(name string) bool {
		_, overruled := start.Uncommitted[name]
		return !overruled && covered(tops, name)
	})
	for name, e := range start.Uncommitted {
		if e.Base.Kind.isFile() && covered(tops, name) {
			uncommitted[name] = e
		}
	}
	return uncommitted, tracked
}

func (w *Workspace) indexedAt(start startFiles, wanted func(name string) bool) map[string]indexed {
	files := map[string]indexed{}
	for _, index := range start.Indexes {
		r, _ := w.repoAt(index.At)
		if data, err := w.state.ReadFile(index.Content.stored(), maxIndex); err == nil && r.gitState != nil {
			addIndexed(files, r, data, index.File.Mtime, wanted)
		}
	}
	return files
}

// absentAtStart gives a test for the paths at which the project is known to have had no file when the last run began.
func (w *Workspace) absentAtStart() func(name string) bool {
	start := w.Overlay.Start
	tracked := w.indexedAt(start, func(string) bool { return true })
	return func(name string) bool {
		if e, uncommitted := start.Uncommitted[name]; uncommitted {
			return e.Base == content{}
		}
		return start.Whole && tracked[name].entry == nil
	}
}
