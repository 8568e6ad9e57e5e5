package settings

import "testing"

func TestSizesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]int64{
		"512M": 512 << 20, "512mb": 512 << 20, "1.5 GiB": 3 << 29, "4g": 4 << 30, "1024": 1024,
		"": 0, "G": 0, "1GG": 0, "-1G": 0, "1e9": 0, "1,5G": 0, "infG": 0, "9999999T": 0,
	} {
		if got := parseSize(text); got != want {
			t.Errorf("%q: got %d", text, got)
		}
	}
}
