package image

import (
	"errors"
	"os"
)

var errNeedsLinux = errors.New("building an image needs Linux; build it there, or on macOS use --boundary container with an OCI --image")

func openUnnamed(string) (*os.File, error) { return nil, errNeedsLinux }

func giveName(*os.File, string) error { return errNeedsLinux }
