package room

// A toolchainPlan is what a run has of the user's compilers and registries.
type toolchainPlan struct{}

func (p *plan) readToolchains(*Room, Options) error { return nil }
