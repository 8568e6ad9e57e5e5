package content

import "errors"

// MaxChangeSize is the largest file that diff and apply take from a room. A sparse file can claim any size.
const MaxChangeSize = 1 << 30

var ErrTooLarge = errors.New("it is larger than 1 GiB")

// The store is the folder baseDir. It holds, by hash, the bases that git does not have, and all that
// the last applies need to be undone. Its files never change, so snapshots and forks link to them.

// MaxBaseSize is the largest file whose base a sync stores. Past it, diff takes the old side from the project.
const MaxBaseSize = 32 << 20
