package secret

import (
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

func TestFromEnv(t *testing.T) {
	t.Setenv("KEY", " made-up-value\r\n")
	if value, err := FromEnv("KEY"); err != nil || value.Reveal() != "made-up-value" {
		t.Errorf("a pasted key with a line end: %v", err)
	}
	for _, bad := range []string{"", " \n", "made-up\r\nX-Injected: 1"} {
		t.Setenv("KEY", bad)
		if _, err := FromEnv("KEY"); err == nil || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%q: %v", bad, err)
		}
	}
}
