package callout

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Placeholder is why a file is called out for which HasPlaceholder is true. Apply does not put the token in its place, since
// the next start would then bring that into the room.
const Placeholder = "an address in it has the placeholder of your registry's token, which works only in a room; correct it, or lock again outside"

// RecordsAddresses reports whether package managers write a registry's address into a file of that name.
func RecordsAddresses(name string) bool {
	const names = "*.lock *-lock.* *.lock.* pylock*.toml npm-shrinkwrap.json *requirements*.txt constraints*.txt pyproject.toml pipfile package.json"
	base := Fold(path.Base(name))
	return slices.ContainsFunc(strings.Fields(names), func(glob string) bool { return matches(glob, base) })
}

var placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^\s"']*/room[a-z]\dx*([/\s"']|$)`) })

// HasPlaceholder reports whether a text has an address with what a room gets in place of a token.
func HasPlaceholder(text []byte) bool { return placeholder().Match(text) }
