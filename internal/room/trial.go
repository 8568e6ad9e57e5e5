package room

import (
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/settings"
)

// TrialFolders returns the user's folders of state and of configuration, in place of which room doctor's trial runs have their own.
// They need not exist.
func (h Host) TrialFolders() (rooms, configuration string, err error) {
	p, err := h.User()
	if err != nil {
		return "", "", err
	}
	return p.State, config.Dir(p.Home), nil
}

// TrialConfig says what is wrong with the user's own file, which room doctor's trial runs do not read and every other run does.
func (h Host) TrialConfig() error {
	p, err := h.User()
	if err == nil {
		_, err = settings.UserSecrets(p.Home)
	}
	return err
}
