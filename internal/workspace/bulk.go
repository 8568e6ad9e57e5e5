package workspace

import (
	"context"
	"crypto/rand"
	"maps"
	"path"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// A bulk is an ignored folder, such as node_modules. It is copied once and is the room's own from
// then on: looking through it at each start would cost more than all the rest.
type bulk struct {
	name  string
	isNew bool
	*listing
}

// scanBulks lists the ignored folders that need work: the new ones, and all if --hide has changed.
func (s *syncer) scanBulks(ctx context.Context, l *listing) ([]bulk, error) {
	var bulks []bulk
	for name, it := range l.items {
		if !it.ignored || !it.Mode.IsDir() {
			continue
		}
		b := bulk{name: name, isNew: s.Files[name].Base.Kind != folder}
		if !b.isNew {
			s.record(name, entry{Base: content{Kind: folder}, Ignored: true})
		}
		if !b.isNew && slices.Equal(s.hideGlobs, s.Hide) {
			for hidden := range s.Hidden {
				if Within(hidden, name) {
					s.hidden[hidden] = true
				}
			}
			continue
		}
		var err error
		if b.listing, err = (scanner{root: s.host, reserved: s.project.reserved}).scan(ctx, name); err != nil {
			return nil, err
		}
		s.sift(b.listing)
		b.items[name] = it
		bulks = append(bulks, b)
	}
	return bulks, nil
}

func (s *syncer) copyBulk(ctx context.Context, b bulk) error {
	tops := []string{b.name}
	if !b.isNew { // bring back what the last run hid
		tops = slices.DeleteFunc(slices.Collect(maps.Keys(s.Hidden)), func(name string) bool {
			_, visible := b.items[name]
			return !visible
		})
	}
	for _, top := range tops {
		if _, err := s.tree.Stat(top); !safefs.Absent(err) {
			continue // the room has made its own
		}
		if err := s.tolerate(top, s.copyWhole(ctx, b.listing, top)); err != nil {
			return err
		}
	}
	s.record(b.name, entry{Base: content{Kind: folder}, Ignored: true})
	return nil
}

// copyWhole copies top and what is listed below it. The room gets all of it or none.
func (s *syncer) copyWhole(ctx context.Context, l *listing, top string) error {
	staging, err := s.staging()
	if err != nil {
		return err
	}
	temporary := rand.Text()
	var files []string
	for _, name := range slices.Sorted(maps.Keys(l.items)) {
		switch mode := l.items[name].Mode; {
		case !Within(name, top):
		case !mode.IsDir():
			files = append(files, name)
		default:
			if err := staging.Mkdir(temporary+name[len(top):], mode.Perm()|0o700); err != nil {
				return err
			}
		}
	}
	if err := inParallel(ctx, files, func(name string) error {
		_, _, err := duplicate(s.host, name, staging, temporary+name[len(top):])
		return s.tolerate(name, err)
	}); err != nil {
		return err
	}
	if err := s.tree.MkdirAll(path.Dir(top)); err != nil {
		return err
	}
	return staging.Rename(temporary, s.tree, top)
}
