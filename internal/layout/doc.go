// Package layout has only tests. They read the module's source and docs, and hold them to the design: imports run one
// way, only the boundaries know a boundary's name, only the modes know a mode, and no code searches an error's words.
package layout
