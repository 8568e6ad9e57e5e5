package hostpath

import (
	"net/url"
	"os"
)

// inheritedVar passes a Writable on to a room that this program starts, as doctor and verify do.
const inheritedVar = "ROOM_DISTRUSTED"

// Inherited returns the set that Narrow has put in this process's environment, or that the room that started it has. It is
// for a command that acts on no one room. If neither has, it returns the zero Writable, so a forgotten Narrow runs no program.
func Inherited() Writable {
	if _, isSet := os.LookupEnv(inheritedVar); !isSet {
		return Writable{}
	}
	return NewWritable(inheritedFolders()...)
}

// WithInherited returns the set together with any folders that this process has inherited.
func (w Writable) WithInherited() Writable { return w.With(inheritedFolders()...) }

func inheritedFolders() []string { return decode(os.Getenv(inheritedVar)) }

func encode(folders []string) string { return url.Values{"f": folders}.Encode() }

func decode(text string) []string {
	values, _ := url.ParseQuery(text) // even with an error, it returns every part that is sound
	return values["f"]
}
