// Package conformance holds the tests that every boundary must pass, named after the promises in
// docs/security.md. They drive the real program, and run for each name in all.Names.
//
// A check of a boundary first shows that its probe succeeds without one, and aims only at a canary that
// the test has set up.
package conformance
