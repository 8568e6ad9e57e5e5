package remote

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/mirror"
)

func TestEachMountIsATreeThatCoversThoseInIt(t *testing.T) {
	got := NewConfig([]boundary.Mount{{Target: "/h/p/in"}, {Target: "/h", Writable: true}, {Target: "/h-2"}, {Target: "/h/p"}, {Target: "/h/p", Writable: true}, {Target: "/h/p-2"}}, DefaultDisk).Trees
	want := []mirror.Tree{
		{Path: "/h", Writable: true, Covered: []string{"p", "p-2"}}, {Path: "/h-2"}, {Path: "/h/p", Writable: true, Covered: []string{"in"}}, {Path: "/h/p-2"}, {Path: "/h/p/in"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
