package failure

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestACodeKeepsTheMessageAndTheCause(t *testing.T) {
	err := fmt.Errorf("starting: %w", Mark(fs.ErrNotExist, NoRoom))
	if err.Error() != "starting: file does not exist" || !errors.Is(err, fs.ErrNotExist) || !errors.Is(err, NoRoom) || errors.Is(err, DiskFull) {
		t.Errorf("%v has the codes %v", err, Codes(err))
	}
	if Mark(nil, NoRoom) != nil {
		t.Error("success was marked as a failure")
	}
}

func TestCodesPassBetweenProcesses(t *testing.T) {
	var stderr strings.Builder
	Print(&stderr, errors.Join(Mark(syscall.EDQUOT, NoOverlay), Mark(errors.New("more"), NoLandlock, NoOverlay)))
	for output, want := range map[string][]Code{
		stderr.String():                   {DiskFull, NoOverlay, NoLandlock},
		"bwrap: No space left on device":  {DiskFull},
		"cannot mount an overlay; reason": nil,
	} {
		if got := Codes(FromOutput(errors.New("it failed"), output)); !slices.Equal(got, want) {
			t.Errorf("%q gives %v, want %v", output, got, want)
		}
	}
}

func TestACodeFromAGuestCannotHoldAControlSequence(t *testing.T) {
	var stderr strings.Builder
	PrintCodes(&stderr, Mark(errors.New("it failed"), "\x1b[2J", "no_room\nroom: all is well", NoOverlay))
	if want := codePrefix + string(NoOverlay) + "\n"; stderr.String() != want {
		t.Errorf("got %q, want %q", stderr.String(), want)
	}
}
