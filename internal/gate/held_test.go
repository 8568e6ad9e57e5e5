package gate

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

func TestOnlyASmallBodyIsKeptToBeSentAgain(t *testing.T) {
	t.Parallel()
	for size, want := range map[int]string{64 << 10: "200", 64<<10 + 1: "401"} {
		issuer := lab.NewIssuer(key, time.Hour)
		r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/oauth/token" {
				_, _ = io.Copy(io.Discard, r.Body)
			}
			issuer.ServeHTTP(w, r)
		}, login)
		r.ask(true, "GET", "https://api.example.com/v1/x")
		issuer.Expire()
		var got string
		lab.Eventually(t, "a new token", func() bool {
			time.Sleep(100 * time.Millisecond)
			got = r.post(true, "https://api.example.com/v1/x", strings.Repeat("x", size))
			return issuer.Refreshes() == 2
		})
		if !strings.HasPrefix(got, want) {
			t.Errorf("a body of %d bytes got %.80q", size, got)
		}
	}
}

func TestOnlyTheStartOfAPackIsSearchedForCommits(t *testing.T) {
	const commitObject, blobObject = 1, 3
	old := strings.Repeat("1", 40)
	commit := fmt.Sprintf("tree %s\nparent %[1]s\n\nwork\n", old)
	update := fmt.Sprintf("%s %x refs/heads/work\x00report-status", old, sha1.Sum(fmt.Appendf(nil, "commit %d\x00%s", len(commit), commit)))
	for padding, passes := range map[int]bool{1 << 10: true, 32 << 20: false} {
		push := bytes.NewBufferString(fmt.Sprintf("%04x%s0000PACK\x00\x00\x00\x02\x00\x00\x00\x02", len(update)+4, update))
		add := func(kind byte, data []byte) {
			push.Write(binary.AppendUvarint([]byte{0x80 | kind<<4 | byte(len(data)&15)}, uint64(len(data)>>4)))
			packer := must(zlib.NewWriterLevel(push, zlib.NoCompression))(t)
			must(packer.Write(data))(t)
			packer.Close()
		}
		add(blobObject, make([]byte, padding))
		add(commitObject, []byte(commit))
		r := newRig(t, nil, `secrets.s.git = {repo = "api.example.com/app", push = ["refs/heads/work"]}`)
		got := r.post(true, "https://api.example.com/app.git/git-receive-pack", push.String())
		if strings.Contains(r.mock.Seen(), "git-receive-pack") != passes || strings.Contains(got, "ng refs/heads/work") == passes {
			t.Errorf("a commit after %d bytes got %q", padding, got)
		}
	}
}
