package runs

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

func begin(t *testing.T, folder string, background bool) *Recorder {
	t.Helper()
	r := new(Recorder)
	if err := r.Begin(folder, []string{"make"}, background); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func openBackground(t *testing.T, folder string) *Record {
	t.Helper()
	record, err := OpenBackground(folder)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(record.Close)
	return record
}

func TestARunEndsWhenItsSupervisorLetsGo(t *testing.T) {
	folder := t.TempDir()
	r := begin(t, folder, true)
	record := openBackground(t, folder)
	r.End(2, "")
	if run, _ := Last(folder); !run.Running() {
		t.Errorf("before Close: %+v", run)
	}
	if err := os.RemoveAll(folder); err != nil {
		t.Fatal(err)
	}
	r.Close()
	if run, err := record.Wait(t.Context()); err != nil || run.Status == nil || *run.Status != 2 {
		t.Errorf("after the room's removal: %+v, %v", run, err)
	}

	begin(t, folder, false).Close()
	if run, _ := Last(folder); !run.Killed || run.Running() {
		t.Errorf("without an end: %+v", run)
	}
}

func TestOnlyTheNewestOutputIsKept(t *testing.T) {
	folder := t.TempDir()
	r := begin(t, folder, true)
	r.output.limits = limits{total: 30, segment: 10, segments: 9}
	printed := strings.Repeat("0123456", 10) + "end"
	fmt.Fprint(r, printed)
	var kept bytes.Buffer
	var dropped int64
	_, err := openBackground(t, folder).Copy(t.Context(), &kept, CopyOptions{Dropped: func(n int64) { dropped += n }})
	if err != nil || dropped != 50 || kept.String() != printed[50:] {
		t.Errorf("dropped %d and kept %q: %v", dropped, &kept, err)
	}
}

func TestAFollowerGetsEveryByteOfItsRunAndNoOthers(t *testing.T) {
	folder := t.TempDir()
	r := begin(t, folder, true)
	r.output.limits.segment = 1000
	record := openBackground(t, folder)
	var printed, got bytes.Buffer
	done := make(chan error)
	go func() {
		_, err := record.Copy(t.Context(), &got, CopyOptions{Follow: true})
		done <- err
	}()
	for i := range 20000 {
		fmt.Fprintln(r, i)
		fmt.Fprintln(&printed, i)
	}
	r.Close()
	fmt.Fprint(begin(t, folder, true), "later")
	if err := <-done; err != nil || got.String() != printed.String() {
		t.Errorf("got %d bytes of %d: %v", got.Len(), printed.Len(), err)
	}
	got.Reset()
	if _, err := openBackground(t, folder).Copy(t.Context(), &got, CopyOptions{Earlier: true}); err != nil || got.String() != printed.String()+"later" {
		t.Errorf("with earlier runs, got %d bytes: %v", got.Len(), err)
	}
}
