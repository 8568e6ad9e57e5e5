package xmaps

import (
	"maps"
	"slices"
)

func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Ensure makes a map that gob has left nil.
func Ensure[V any](m *map[string]V) {
	if *m == nil {
		*m = map[string]V{}
	}
}

// CloneMap is maps.Clone that never gives nil.
func CloneMap[V any](m map[string]V) map[string]V {
	m = maps.Clone(m)
	Ensure(&m)
	return m
}

func Mark(set *map[string]bool, key string) {
	Ensure(set)
	(*set)[key] = true
}
