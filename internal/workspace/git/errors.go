package git

import (
	"errors"
	"fmt"
)

// A DelayError is why the room's git cannot follow the project's yet.
type DelayError struct{ error }

// Unwrap lets errors.Is see the cause of a delay.
func (d DelayError) Unwrap() error { return d.error }

// ErrUnreadable matches every error that says that a repository of the room's cannot be read.
var ErrUnreadable = DelayError{errors.New("its .git cannot be read; delete that in the room to get a new one")}

// ErrReftable means that the room has converted its refs to a format that this package does not read.
var ErrReftable = DelayError{unreadableError{
	cause: "its .git has become a reftable, which room cannot read",
	fix:   "run git refs migrate --ref-format=files in the room",
}}

// Damaged returns the ErrUnreadable for a repository of the room's with a fault in file.
func Damaged(file string) error {
	return DelayError{unreadableError{
		cause: fmt.Sprintf("its .git cannot be read, for a fault in %.200q", file),
		fix:   "mend that in the room, or delete its .git there to get a new one and lose its commits",
	}}
}

// An unreadableError is why a repository of the room's cannot be read, with the next step.
type unreadableError struct{ cause, fix string }

func (u unreadableError) Error() string { return u.cause + "; " + u.fix }

// Is makes every unreadableError match ErrUnreadable.
func (unreadableError) Is(target error) bool { return target == error(ErrUnreadable) }
