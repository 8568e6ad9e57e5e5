// Package statefile stores files so that crashes, other processes and other releases cannot spoil them. It has
// versioned JSON files, atomic writes and file locks.
//
// Its functions follow links in the paths that they are given. For a folder that a room can write, use package safefs.
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

var (
	// ErrNewer is the cause of a refusal to touch what a later release has stored.
	ErrNewer = errors.New("upgrade room")

	// ErrDamaged is the cause of a failure to read a file that is not what its schema describes.
	ErrDamaged = errors.New("damaged")
)

// CheckFormat returns an error that wraps ErrNewer if the named file has a later format than this release knows.
func CheckFormat(file string, has, known int) error {
	if has > known {
		return fmt.Errorf("%s has format %d, and this release reads up to %d; %w", file, has, known, ErrNewer)
	}
	return nil
}

// A Schema describes one kind of JSON file. Such a file holds a T, and has the number of its format under the key "format".
type Schema[T any] struct {
	// Format is the latest format that this release reads.
	Format int

	// FormatOptional accepts a file that names no format. Without it, such a file counts as damaged.
	FormatOptional bool
}

// Read reads the file at path. It fails as os.ReadFile or Decode does.
func (s Schema[T]) Read(path string) (T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		var none T
		return none, err
	}
	return s.Decode(path, data)
}

// Decode parses the content of the named file. Its error wraps ErrNewer or ErrDamaged, and comes with the fields that
// could be parsed. The format is checked first, because a later format need not parse as a T.
func (s Schema[T]) Decode(file string, data []byte) (T, error) {
	var header struct {
		Format int `json:"format"`
	}
	var value T
	parseErr := errors.Join(json.Unmarshal(data, &header), json.Unmarshal(data, &value))
	if err := CheckFormat(file, header.Format, s.Format); err != nil {
		return value, err
	}
	if parseErr != nil || header.Format < 1 && !s.FormatOptional {
		return value, fmt.Errorf("%s is %w", file, ErrDamaged)
	}
	return value, nil
}

// Encode gives the content of a file that holds value, indented for people to read. The caller sets the value's format.
func (s Schema[T]) Encode(value T) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return nil, err
	}
	return append(data, '\n'), nil
}

// Write stores value at path as WriteFile does, with the mode 0644 less the umask.
func (s Schema[T]) Write(path string, value T) error {
	data, err := s.Encode(value)
	if err != nil {
		return err
	}
	return WriteFile(path, data, 0o644)
}
