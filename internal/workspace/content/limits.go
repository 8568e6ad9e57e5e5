package content

import "errors"

// MaxChangeSize is the largest file that diff and apply take from a room. A sparse file can claim any size.
const MaxChangeSize = 1 << 30

// ErrTooLarge is the reason for passing over a file larger than MaxChangeSize.
var ErrTooLarge = errors.New("it is larger than 1 GiB")

// MaxBaseSize is the largest file whose base a sync stores. Past it, diff takes the old side from the project.
const MaxBaseSize = 32 << 20
