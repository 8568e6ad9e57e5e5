package room

import (
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/settings"
)

// TrialFolders gives the user's folders of state and of configuration, which a trial stands in for. They need not exist.
func (h Host) TrialFolders() (rooms, configuration string, err error) {
	p, err := h.User()
	if err != nil {
		return "", "", err
	}
	return p.State, config.Dir(p.Home), nil
}

// TrialConfig says what is wrong with the user's own file, which a trial does not use and every run does.
func (h Host) TrialConfig() error {
	p, err := h.User()
	if err == nil {
		_, err = settings.UserSecrets(p.Home)
	}
	return err
}
