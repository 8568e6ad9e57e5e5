package gate

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzATokenIsSwappedWhereverAResponseIsCut(f *testing.F) {
	f.Add("<a href='/s3cr3t/a'>s3cr3s3cr3t", uint8(3))
	f.Fuzz(func(t *testing.T, body string, cut uint8) {
		token, err := NewPathToken("https://a.test/s3cr3t", "https://a.test/roomp0")
		if err != nil {
			t.Fatal(err)
		}
		at := min(int(cut), len(body))
		input := io.MultiReader(strings.NewReader(body[:at]), iotest.OneByteReader(strings.NewReader(body[at:])))
		if err := iotest.TestReader(&swapper{input: input, swaps: token.swaps()}, []byte(strings.ReplaceAll(body, "s3cr3t", "roomp0"))); err != nil {
			t.Error(err)
		}
	})
}
