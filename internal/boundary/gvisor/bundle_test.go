package gvisor

import (
	"slices"
	"testing"

	"github.com/agent-room/room/internal/boundary"
)

func TestACoverOrWhatCanChangeIsNotLeftToTheRootsCache(t *testing.T) {
	var got []string
	for _, m := range servedMounts([]boundary.Mount{
		{Target: "/etc/hosts", Fixed: true}, {Target: "/home", Writable: true}, {Target: "/home/cover", Fixed: true},
		{Target: "/usr", Fixed: true}, {Target: "/usr/cover", Fixed: true}, {Target: "/usr/given"},
	}) {
		got = append(got, m.Target)
	}
	if want := []string{"/home", "/home/cover", "/usr/cover", "/usr/given"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
