package policy

import (
	"fmt"
	"strings"
)

// ShortestPlaceholder is the least length of a PathPlaceholder.
const ShortestPlaceholder = len("roomp0")

// PathPlaceholder stands for the nth token in the addresses of an ecosystem's registries. It tells nothing of that but its length.
func PathPlaceholder(ecosystem string, n, length int) string {
	return fmt.Sprintf("room%.1s%d", ecosystem, n%10) + strings.Repeat("x", length-ShortestPlaceholder)
}

func isPathPlaceholder(segment string) bool {
	return len(segment) >= ShortestPlaceholder && strings.HasPrefix(segment, "room") &&
		'0' <= segment[5] && segment[5] <= '9' && strings.Trim(segment[ShortestPlaceholder:], "x") == ""
}

// anyForPlaceholders widens a deny rule, so that it holds whether a request has the placeholder or the token.
func (r Rule) anyForPlaceholders() (Rule, error) {
	segments := strings.Split(r.String(), "/")
	for i, segment := range segments {
		if isPathPlaceholder(segment) {
			segments[i] = "*"
		}
	}
	return ParseRule(strings.Join(segments, "/"))
}

// HasPathPlaceholder reports whether a registry's address has one.
func HasPathPlaceholder(address string) bool {
	for segment := range strings.SplitSeq(address, "/") {
		if isPathPlaceholder(segment) {
			return true
		}
	}
	return false
}
