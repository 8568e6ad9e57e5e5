package probe

import (
	"encoding/json"
	"testing"
)

func TestOutcomesAreFoundAmongASandboxsOwnLines(t *testing.T) {
	got := Outcomes([]byte("WARN pulling\r\nnoise " + Name + ` {"ID":"a","Result":"blocked","Detail":"no"}` + "\r\n" + Name + ` {"ID":"cut`))
	if len(got) != 1 || got["a"] != (Outcome{Blocked, "no"}) {
		t.Errorf("got %v", got)
	}
}

func TestAnAttemptThatCannotBeMadeIsNotBlocked(t *testing.T) {
	for _, a := range []Attempt{nil, {"absent"}, {"read"}, {"signal", "-1"}, {"signal", "0"}, {"segment", "x", "1"}, {"write", Project + "file"}} {
		if got := Try(a); got.Result != Unable {
			t.Errorf("%q: %+v", a, got)
		}
	}
}

func TestUnescape(t *testing.T) {
	for field, want := range map[string]string{`/a\040b`: "/a b", `/a\134040`: `/a\040`, `/a\`: `/a\`, `/a\9x`: `/a\9x`} {
		if got := unescape(field); got != want {
			t.Errorf("%s: got %q", field, got)
		}
	}
}

func FuzzOutcomes(f *testing.F) {
	f.Add("noise", "id", "a\n"+Name+" {}")
	f.Fuzz(func(t *testing.T, noise, id, detail string) {
		unescape(noise)
		data, _ := json.Marshal(line{id, Outcome{Blocked, detail}})
		var want line
		_ = json.Unmarshal(data, &want)
		if got := Outcomes([]byte(noise + "\n" + Name + " " + string(data) + "\n")); got[want.ID] != want.Outcome {
			t.Errorf("got %v", got)
		}
	})
}

func TestSameKernel(t *testing.T) {
	for other, want := range map[string]bool{"7\n#1\nboot": true, "2.6\n#1\nboot": true, "2.6\n#1\n": true, "7\n#1\nother": false, "4.4\n#2\n": false} {
		if SameKernel("7\n#1\nboot", other) != want {
			t.Errorf("%q: want %v", other, want)
		}
	}
}
