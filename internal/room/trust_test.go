package room

import (
	"testing"

	"github.com/agent-room/room/internal/config"
)

func TestEachSettingThatTrustGrantsHasAMeaning(t *testing.T) {
	p := Place{Dir: t.TempDir(), home: t.TempDir(), state: t.TempDir()}
	p.Project.Root = p.Dir
	for _, key := range config.Keys() {
		s := Setting{Setting: config.Setting{Key: key, Value: "a=b"}}
		if !s.narrows() && p.neverGranted(s.Setting, config.Config{}) == "" && p.meaning(s) == "" {
			t.Errorf("room trust does not say what %s does", key)
		}
	}
}
