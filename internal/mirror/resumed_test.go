package mirror

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// abandon has all that the host changes from now on count as unseen.
func (r *rig) abandon() {
	now := time.Now()
	for i := range r.Trees {
		r.Trees[i].Seen = now
	}
	for fileTime() <= now.UnixNano() {
		time.Sleep(time.Millisecond)
	}
}

// resume makes one sync with a new Host.
func (r *rig) resume(guest *Copy) error {
	ours, theirs := net.Pipe()
	served := make(chan error)
	go func() {
		defer ours.Close()
		served <- (&Host{Trees: r.Trees, Limits: r.Limits, Resumed: true, Spool: r.Spool, LostAndFound: r.LostAndFound, Note: r.Note}).Serve(ours)
	}()
	guest.Reconnect(theirs)
	err := guest.Sync(true)
	theirs.Close()
	return errors.Join(err, <-served)
}

func TestAMountedFilesLastVersionIsSavedAfterAnEarlierSync(t *testing.T) {
	r := newRig(t)
	r.Trees[1] = Tree{Path: r.top + "/outside/canary", Writable: true}
	guest, inside := r.connect()
	r.abandon()
	r.write(inside+"/../1", "first")
	r.must(guest.Sync(true))
	r.write(inside+"/../1", "the second")
	if err := r.resume(guest); !strings.Contains(fmt.Sprint(err), conflictPhrase+" /shown/1-canary") {
		t.Errorf("got %v", err)
	}
	r.holds(map[string]string{"out/canary": "first", "../found/1-canary": "the second"})
}

func TestASecondAttemptMakesNoTwins(t *testing.T) {
	r := newRig(t)
	r.Trees[1] = Tree{Path: r.top + "/outside/canary", Writable: true}
	guest, inside := r.connect()
	r.abandon()
	for _, name := range []string{"a", "both", "folder/in", "holes", "dir/b", "../1"} {
		r.write(inside+"/"+name, "the room's")
	}
	r.write(r.files+"/both", "the host's") // of the same size
	r.write(r.files+"/folder", "the host's")
	r.must(errors.Join(os.Symlink("a", inside+"/link"), os.Truncate(inside+"/holes", 1<<18), os.Mkdir(r.files+"/dir/"+tempName, 0o755)))
	if r.resume(guest) == nil {
		t.Fatal("the first attempt has not failed")
	}
	r.must(os.Remove(r.files + "/dir/" + tempName))
	want := listing(t, r.files)
	want["/dir/b"] = listing(t, inside)["/dir/b"]
	r.must(r.resume(guest))
	if diff := cmp.Diff(want, listing(t, r.files)); diff != "" {
		t.Error(diff)
	}
	r.holds(map[string]string{"both": "the host's", "both" + conflictSuffix: "the room's", "out/canary": "the room's"})
}

func TestOnlyWhatIsTheSameCountsAsTheRoomsOwn(t *testing.T) {
	r := newRig(t)
	r.write(r.files+"/a"+conflictSuffix, "moved")
	guest, inside := r.connect()
	r.abandon()
	for _, top := range []string{inside, r.files} {
		r.write(top+"/mode", "same")
		r.write(top+"/holes", "same")
		r.must(errors.Join(os.Truncate(top+"/holes", 1<<18), os.Symlink(top, top+"/link")))
	}
	r.write(r.files+"/holes", "same"+strings.Repeat("\x00", 1<<18-5)+"x")
	r.write(r.files+"/a", "the host's")
	r.must(errors.Join(os.Chmod(r.files+"/mode", 0o600), os.Rename(inside+"/a"+conflictSuffix, inside+"/a"), r.resume(guest)))
	for _, name := range []string{"mode", "holes", "link"} {
		_, err := os.Lstat(r.files + "/" + name + conflictSuffix)
		r.must(err)
	}
	r.holds(map[string]string{"a": "the host's", "a" + conflictSuffix + "-2": "moved"})
}

func TestWorkOutlastsTheFoldersAndTreesThatItWasIn(t *testing.T) {
	r := newRig(t)
	r.write(r.top+"/read-only/deep/er/d", "")
	r.Trees[1].Writable = true
	r.Trees = append(r.Trees, Tree{Path: r.top + "/outside/canary", Writable: true})
	guest, inside := r.connect()
	r.abandon()
	for _, name := range []string{"dir/b", "../1/deep/er/d", "../2"} {
		r.write(inside+"/"+name, "the room's")
	}
	r.Trees[1].Lost, r.Trees[2].Lost = true, true
	r.must(errors.Join(os.Remove(inside+"/../1/c"), os.RemoveAll(r.files+"/dir"), os.RemoveAll(r.top+"/read-only"), os.RemoveAll(r.top+"/outside"), r.resume(guest)))
	r.holds(map[string]string{"dir/b": "the room's", "../found/1-read-only/deep/er/d": "the room's", "../found/2-canary": "the room's"})
	if len(r.said) != 2 || !strings.Contains(r.said[0], "/shown/1-read-only") {
		t.Errorf("it said %q", r.said)
	}
}

func TestPromise8AResumedHostWithstandsAHostileGuestToo(t *testing.T) {
	for name, stream := range hostile {
		for _, lost := range []bool{false, true} {
			r := newRig(t)
			r.Resumed, r.Trees[0].Lost, r.Trees[0].Seen = true, lost, time.Now()
			if err := r.withstand(stream); err != nil && !errors.Is(err, errMalformed) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	r := newRig(t)
	r.Resumed = true
	r.must(r.withstand(oneSync(fileNamed(strings.Repeat("d/", 2*r.Limits.Files) + "file"))))
	if made := len(listing(t, r.files)); made > r.Limits.Files {
		t.Errorf("it has made %d folders", made)
	}
}
