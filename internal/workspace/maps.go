package workspace

import (
	"maps"
	"slices"
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// ensure makes a map that gob has left nil.
func ensure[V any](m *map[string]V) {
	if *m == nil {
		*m = map[string]V{}
	}
}

// cloneMap is maps.Clone that never gives nil.
func cloneMap[V any](m map[string]V) map[string]V {
	m = maps.Clone(m)
	ensure(&m)
	return m
}

func mark(set *map[string]bool, key string) {
	ensure(set)
	(*set)[key] = true
}
