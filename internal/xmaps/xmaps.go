// Package xmaps has the helpers for maps with string keys that the standard package maps lacks.
package xmaps

import (
	"maps"
	"slices"
)

// SortedKeys returns the keys of m in order.
func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Ensure makes *m if it is nil, as gob leaves a map that was stored empty.
func Ensure[V any](m *map[string]V) {
	if *m == nil {
		*m = map[string]V{}
	}
}

// CloneMap is like maps.Clone, but never returns nil.
func CloneMap[V any](m map[string]V) map[string]V {
	m = maps.Clone(m)
	Ensure(&m)
	return m
}

// Mark adds key to a set, which it makes if it is nil.
func Mark(set *map[string]bool, key string) {
	Ensure(set)
	(*set)[key] = true
}
