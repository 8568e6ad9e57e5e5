package room

import (
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
)

// TrialFolders gives the user's folders of state and of configuration, which a trial stands in for. They need not exist.
func TrialFolders() (rooms, configuration string, err error) {
	p, err := locateUser()
	if err != nil {
		return "", "", err
	}
	return p.State, config.Dir(p.Home), nil
}

// TrialConfig says what is wrong with the user's own file, which a trial does not use and every run does.
func TrialConfig() error {
	p, err := locateUser()
	if err == nil {
		_, err = config.Load(p.Home)
	}
	return err
}

// NarrowPaths takes what the rooms of the project around dir can write off this process's PATH. A trial's own project is another.
func NarrowPaths(dir string) {
	if p, err := Locate(dir); err == nil {
		p.distrustRooms(p.Rooms())
		hostpath.Narrow()
	}
}
