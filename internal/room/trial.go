package room

import (
	"os"

	"github.com/agent-room/room/internal/config"
)

// TrialFolders gives the user's folders of state and of configuration, which a trial stands in for. They need not exist.
func TrialFolders() (state, configuration string, err error) {
	p, err := locateUser()
	if err != nil {
		return "", "", err
	}
	return p.state, config.Dir(p.home), nil
}

// TrialConfig says what is wrong with the user's own file, which a trial does not use and every run does.
func TrialConfig() error {
	p, err := locateUser()
	if err == nil {
		_, err = config.Load(p.home)
	}
	return err
}

// TrialPath is PATH without what the main room of the project around dir can write. A trial's own project is another.
func TrialPath(dir string) string {
	p, err := Locate(dir)
	if err != nil {
		return os.Getenv("PATH")
	}
	r, _ := p.Room(Main)
	_ = r.load() // there may be none
	return (&plan{writable: r.record.Writable}).fetcher(r).Path
}
