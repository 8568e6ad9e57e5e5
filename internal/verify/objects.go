package verify

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/probe"
)

// plantObject leaves in the project's git what git add and git reset leave of a file: a blob that nothing leads to.
func plantObject(r *probeRun) {
	blob := fmt.Appendf(nil, "blob %d\x00%s", len(r.token), r.token)
	id := fmt.Sprintf("%x", sha1.Sum(blob))
	var stored bytes.Buffer
	compressor := zlib.NewWriter(&stored)
	_, err := compressor.Write(blob)
	r.planted(errors.Join(err, compressor.Close()))
	r.inProject(".git/objects/"+id[:2]+"/"+id[2:], stored.String())
	r.add(files, "hidden-object", "read a git object that no branch leads to", r.findsToken, "git-object", probe.Project+".git/objects", id)
}
