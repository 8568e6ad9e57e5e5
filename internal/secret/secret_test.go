package secret

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAValueNeverPrints(t *testing.T) {
	holder := struct{ Value Value }{New("made-up-value")}
	encoded, err := json.Marshal(holder)
	if shown := fmt.Sprintf("%v %+[1]v %#[1]v %s", holder, encoded); err != nil || strings.Contains(shown, "made-up") {
		t.Errorf("%s (%v)", shown, err)
	}
}

func TestAValueIsReadAsPeopleSaveIt(t *testing.T) {
	for _, saved := range []string{"key", " key\r\n", "\uFEFFkey\n\n", "\xff\xfek\x00e\x00y\x00\r\x00\n\x00", "\x00k\x00e\x00y"} {
		if value, err := Read(strings.NewReader(saved)); err != nil || value.Reveal() != "key" || value.CheckLine() != nil {
			t.Errorf("%q gave %q, %v", saved, value.Reveal(), err)
		}
	}
	for _, bad := range []string{"", " \n", "made-up\r\nX-Injected: 1", strings.Repeat("made-up", MaxValue)} {
		value, err := Read(strings.NewReader(bad))
		if err = cmp.Or(err, value.CheckLine()); err == nil || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%.20q: %v", bad, err)
		}
	}
}

func TestASourceNeverQuotesWhatMayBeAValue(t *testing.T) {
	for _, written := range []string{"made-up", "made-up:made-up", "file:made-up", "cmd:", "cmd:tool --password made-up", "cmd:PASSWORD=made-up tool"} {
		if source, err := ParseSource(written, "/"); strings.Contains(fmt.Sprint(err), "made-up") || err == nil && strings.Contains(source.String(), "made-up") {
			t.Errorf("%q gave %s, %v", written, source, err)
		}
	}
}
