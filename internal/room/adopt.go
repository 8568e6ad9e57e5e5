package room

import "context"

func (r *Room) relocate(context.Context) error { return nil }

func (p Place) adoptionHint() string { return "" }
