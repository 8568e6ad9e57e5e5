package room

import (
	"errors"
	"fmt"
)

// errNewer is the cause of a refusal to touch what a later release has stored.
var errNewer = errors.New("upgrade room")

func newerFormat(file string, has, known int) error {
	return fmt.Errorf("%s has format %d, and this release reads up to %d; %w", file, has, known, errNewer)
}
