package mode

import "testing"

func TestEachNameHasItsTraitsAndItsFork(t *testing.T) {
	type facts struct {
		traits Traits
		fork   Name
	}
	want := map[string]facts{
		"copy":    {Traits{}, Copy},
		"overlay": {Traits{SharesFiles: true, Sparse: true}, Overlay},
		"direct":  {Traits{SharesFiles: true, EditsProject: true}, Copy},
	}
	for _, text := range Names() {
		name, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := (facts{name.Traits(), name.OfFork()}); got != want[text] {
			t.Errorf("%s: got %+v, want %+v", text, got, want[text])
		}
	}
}

func TestParseRefusesOtherWords(t *testing.T) {
	for _, text := range []string{"", "Copy", "direct ", "clone"} {
		if name, err := Parse(text); err == nil {
			t.Errorf("%q: got %q, want an error", text, name)
		}
	}
}
