package text

import "testing"

func TestEncodingsSurviveAnEdit(t *testing.T) {
	for saved, want := range map[string]string{
		"":                              "",
		"a\xff":                         "a\xff",
		"\xef\xbb\xbfa":                 "a",
		"\xff\xfea\x00\x3d\xd8\x00\xde": "a😀",
		"\xfe\xff\x00a\x00\xe9":         "aé",
		"a\x00b\x00":                    "ab",
		"\x00a\x00b":                    "ab",
		"a\x00b":                        "a\x00b",
	} {
		encoding := EncodingOf([]byte(saved))
		if got := encoding.Decode([]byte(saved)); got != want {
			t.Errorf("%q is read as %q, want %q", saved, got, want)
		}
		if got := encoding.Encode(want); string(got) != saved {
			t.Errorf("%q is saved again as %q", saved, got)
		}
	}
}
