package room

import (
	"testing"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/state"
)

func TestEachSettingThatTrustGrantsHasAMeaning(t *testing.T) {
	p := Place{Place: state.Place{Dir: t.TempDir(), Home: t.TempDir(), State: t.TempDir()}}
	p.Project.Root = p.Dir
	for _, key := range config.Keys() {
		s := Setting{Setting: config.Setting{Key: key, Value: "a=b"}}
		if !s.narrows() && p.neverGranted(s.Setting, config.Config{}) == "" && p.meaning(s) == "" {
			t.Errorf("room trust does not say what %s does", key)
		}
	}
}
