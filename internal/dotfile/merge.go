package dotfile

import (
	"slices"
)

// Equal reports whether two values are the same, also in the order of their fields.
func Equal(a, b Value) bool {
	switch a := a.(type) {
	case Table:
		b, ok := b.(Table)
		return ok && slices.EqualFunc(a, b, func(x, y Field) bool { return x.Name == y.Name && Equal(x.Value, y.Value) })
	case List:
		b, ok := b.(List)
		return ok && slices.EqualFunc(a, b, Equal)
	}
	return a == b
}

// Join lays over on top of base, table by table. The lists that additive names are joined, so that neither side loses a rule,
// and any other replaces base's. It also returns the paths at which a value of base's was replaced.
func Join(base, over Table, additive Patterns) (joined Table, replaced []Path) {
	return join(base, over, additive, nil)
}

func join(base, over Table, additive Patterns, at Path) (joined Table, replaced []Path) {
	joined = slices.Clone(base)
	for _, f := range over {
		i := joined.index(f.Name)
		if i < 0 {
			joined = append(joined, f)
			continue
		}
		baseTable, baseIsTable := joined[i].Value.(Table)
		overTable, overIsTable := f.Value.(Table)
		baseList, baseIsList := joined[i].Value.(List)
		overList, overIsList := f.Value.(List)
		switch {
		case baseIsTable && overIsTable:
			inner, paths := join(baseTable, overTable, additive, at.with(f.Name))
			joined[i].Value = inner
			replaced = append(replaced, paths...)
		case baseIsList && overIsList && additive.Cover(at.with(f.Name)):
			joined[i].Value = union(baseList, overList)
		case !Equal(joined[i].Value, f.Value):
			joined[i].Value = f.Value
			replaced = append(replaced, at.with(f.Name))
		}
	}
	return joined, replaced
}

func union(base, more List) List {
	all := slices.Clone(base)
	for _, item := range more {
		if !slices.ContainsFunc(base, func(other Value) bool { return Equal(item, other) }) {
			all = append(all, item)
		}
	}
	return all
}

// Update brings a file that a program also writes up to date. It sets all that is given, takes out the leaves that were given
// before and are no longer, and keeps the rest. The given fields keep their order among themselves.
func Update(file, given Table, before []Path) Table {
	earlier := map[string][]Path{} // the rest of each path, by its first name
	for _, path := range before {
		if len(path) > 0 {
			earlier[path[0]] = append(earlier[path[0]], path[1:])
		}
	}
	var updated Table
	var places []int // in updated, of the fields that are given
	for _, f := range file {
		inner, isTable := f.Value.(Table)
		switch rests := earlier[f.Name]; {
		case given.index(f.Name) >= 0:
			places = append(places, len(updated))
		case rests == nil:
		case !isTable:
			continue
		default:
			if inner = Update(inner, nil, rests); len(inner) == 0 {
				continue
			}
			f.Value = inner
		}
		updated = append(updated, f)
	}
	for i, f := range given {
		if givenTable, isTable := f.Value.(Table); isTable {
			fileTable, _ := file.Get(f.Name).(Table)
			f.Value = Update(fileTable, givenTable, earlier[f.Name])
		}
		if i < len(places) {
			updated[places[i]] = f
		} else {
			updated = append(updated, f)
		}
	}
	return updated
}
