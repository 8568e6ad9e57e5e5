package boundary

import (
	"context"
	"slices"
	"testing"

	"github.com/agent-room/room/internal/hostpath"
)

func TestAPendingStartsWithTheConfigThatWasChecked(t *testing.T) {
	var config Config
	config.Image = "checked"
	config.Writable = hostpath.NewWritable("/project")
	var got []Request
	pending := NoPrewarm(config, func(_ context.Context, r Request) (*Instance, error) {
		got = append(got, r)
		return nil, nil
	})
	config.Image = "changed"
	for _, source := range []string{"/first", "/second"} {
		spec := Spec{Mounts: []Mount{{Source: source, Writable: true}, {Source: "/read-only"}}}
		if _, err := pending.Start(t.Context(), spec); err != nil {
			t.Fatal(err)
		}
	}
	for i, source := range []string{"/first", "/second"} {
		if got[i].Image != "checked" || !slices.Equal(got[i].Writable.Folders()[1:], []string{source}) {
			t.Errorf("start %d has the image %q, and takes %q to be changeable", i, got[i].Image, got[i].Writable.Folders())
		}
	}
}

func TestPinsAreRefusedToARoomThatCanNest(t *testing.T) {
	spec := Spec{Mounts: []Mount{{Source: "/project", Writable: true, Pinned: []string{".git"}}}}
	for _, nested := range []bool{false, true} {
		_, err := Config{Options: Options{Nested: nested}}.Request(spec)
		if (err != nil) != nested {
			t.Errorf("with Nested %v: %v", nested, err)
		}
	}
}
