package hostpath

import (
	"net/url"
	"os"
)

// inheritedVar passes a Writable on to a room that this program starts, as doctor and verify do.
const inheritedVar = "ROOM_DISTRUSTED"

// Inherited returns the set that Narrow has put in this process's environment, or that the room that started it has. It is
// empty if neither has. It is for a command that acts on no one room, and that has called Narrow if it is in a project.
func Inherited() Writable { return NewWritable(inheritedFolders()...) }

func inheritedFolders() []string { return decode(os.Getenv(inheritedVar)) }

func encode(folders []string) string { return url.Values{"f": folders}.Encode() }

func decode(text string) []string {
	values, _ := url.ParseQuery(text) // even with an error, it returns every part that is sound
	return values["f"]
}
