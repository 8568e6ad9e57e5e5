package policy

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// A Path is a request's path under both readings that servers give it. An allow rule must match
// both and a deny rule either, so no disagreement with the server can widen a policy.
type Path struct {
	strict []string // split at literal slashes, then decoded
	loose  []string // decoded, then split at slashes and backslashes; no empty segments or ;parameters
}

const maxSegments = 256

// ParsePath reads a path as it travels in a request. It refuses dot segments in any encoding.
func ParsePath(escaped string) (Path, error) {
	rest, ok := strings.CutPrefix(escaped, "/")
	if !ok && escaped != "" {
		return Path{}, errors.New("the path does not start with a slash")
	}
	var p Path
	for raw := range strings.SplitSeq(rest, "/") {
		segment, err := url.PathUnescape(raw)
		if err != nil || strings.ContainsRune(segment, 0) {
			return Path{}, errors.New("the path has a bad % escape")
		}
		p.strict = append(p.strict, segment)
		p.loose = append(p.loose, looseSegments(segment)...)
		twice, _ := url.PathUnescape(segment)
		if slices.ContainsFunc(slices.Concat(looseSegments(segment), looseSegments(twice)), isDots) {
			return Path{}, errors.New("the path has a . or .. segment")
		}
		if max(len(p.strict), len(p.loose)) > maxSegments {
			return Path{}, errors.New("the path has more than 256 segments")
		}
	}
	return p, nil
}

func (p Path) endsIn(segment string) bool {
	return len(p.strict) > 0 && p.strict[len(p.strict)-1] == segment
}

func isDots(segment string) bool { return segment == "." || segment == ".." }

func looseSegments(decoded string) []string {
	var segments []string
	for _, s := range strings.FieldsFunc(decoded, func(r rune) bool { return r == '/' || r == '\\' }) {
		if s, _, _ = strings.Cut(s, ";"); s != "" {
			segments = append(segments, s)
		}
	}
	return segments
}

// A pattern is a rule's path, read in the same two ways. A wildcard is held as NUL, which no path
// can contain, so that %2A stays a literal star.
type pattern Path

const (
	star        = "\x00"
	anySegments = star + star
)

func parsePattern(escaped string) (pattern, error) {
	if strings.ContainsAny(escaped, "?#") {
		return pattern{}, errors.New("rules do not match a query or fragment")
	}
	if _, err := ParsePath(escaped); err != nil {
		return pattern{}, err
	}
	var p pattern
	for raw := range strings.SplitSeq(escaped[1:], "/") {
		if raw != "**" && strings.Contains(raw, "**") {
			return pattern{}, errors.New("** must be a whole segment of the path")
		}
		segment, _ := url.PathUnescape(strings.ReplaceAll(raw, "*", star))
		p.strict = append(p.strict, segment)
		p.loose = append(p.loose, looseSegments(segment)...)
	}
	return p, nil
}

func (p pattern) surely(path Path) bool {
	return matchSegments(p.strict, path.strict) && matchSegments(p.loose, path.loose)
}

func (p pattern) possibly(path Path) bool {
	return matchSegments(lower(p.strict), lower(path.strict)) || matchSegments(lower(p.loose), lower(path.loose))
}

func lower(segments []string) []string {
	out := make([]string, len(segments))
	for i, s := range segments {
		out[i] = strings.ToLower(s)
	}
	return out
}

func matchSegments(patterns, segments []string) bool {
	return wildcard(patterns, segments, anySegments, matchSegment)
}

func matchSegment(pattern, segment string) bool {
	return wildcard([]byte(pattern), []byte(segment), star[0], func(a, b byte) bool { return a == b })
}

// wildcard matches items against a pattern in which many stands for any number of them. It only ever
// returns to the latest wildcard, so its time is bounded by the product of the two lengths.
func wildcard[T comparable](pattern, items []T, many T, match func(pattern, item T) bool) bool {
	p, i, lastMany, resume := 0, 0, -1, 0
	for i < len(items) {
		switch {
		case p < len(pattern) && pattern[p] == many:
			lastMany, resume = p, i
			p++
		case p < len(pattern) && match(pattern[p], items[i]):
			p++
			i++
		case lastMany >= 0:
			resume++
			p, i = lastMany+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(rest T) bool { return rest != many })
}
