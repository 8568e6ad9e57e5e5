package gitpush

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
)

// maxSteps bounds the work of all traces of one push.
const maxSteps = 2_000_000

// A History holds the parents of the commits that a push brings.
type History struct {
	parents map[ID][]ID
	steps   int
}

// Trace looks for u.Old among the ancestors of u.New. If it is not found, edge has those ancestors
// whose parents the push does not tell, and that the server may know.
func (h *History) Trace(u Update) (found bool, edge []ID, err error) {
	seen := map[ID]bool{u.New: true}
	for queue := []ID{u.New}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == u.Old {
			return true, nil, nil
		}
		parents, known := h.parents[queue[0]]
		if h.steps += 1 + len(parents); h.steps > maxSteps {
			return false, nil, errors.New("the push has too much history to check; push fewer refs at a time")
		} else if !known {
			edge = append(edge, queue[0])
		}
		for _, parent := range parents {
			if !seen[parent] {
				seen[parent], queue = true, append(queue, parent)
			}
		}
	}
	return false, edge, nil
}

func (h *History) shows(updates []Update) bool {
	defer func() { h.steps = 0 }()
	return !slices.ContainsFunc(updates, func(u Update) bool {
		found, _, _ := h.Trace(u)
		return !found
	})
}

// Question is a request to git-upload-pack that fetches old for a client that has the edge. The server must send all
// of old's history that the edge's lacks, so its pack is empty only if old is among the edge's ancestors.
func Question(old ID, edge []ID) []byte {
	const mostHaves = 1024
	want := "want " + string(old) + " multi_ack_detailed side-band-64k ofs-delta no-progress"
	if len(old) == 2*sha256.Size {
		want += " object-format=sha256"
	}
	b := append(appendPacket(nil, want+"\n"), flush...)
	for _, id := range edge[:min(len(edge), mostHaves)] {
		b = appendPacket(b, "have "+string(id)+"\n")
	}
	return appendPacket(b, "done\n")
}

// ReadAnswer reads the answer to a Question as far as the pack's header.
func ReadAnswer(answer io.Reader) (isAncestor bool, err error) {
	const data, progress, headerSize = 1, 2, 12
	answer = io.LimitReader(answer, 1<<20)
	var pack bytes.Buffer
	for pack.Len() < headerSize {
		switch packet, _ := readPacket(answer); {
		case bytes.HasPrefix(packet, []byte("ACK ")), bytes.HasPrefix(packet, []byte("NAK")), packet != nil && packet[0] == progress:
		case packet != nil && packet[0] == data:
			pack.Write(packet[1:])
		default:
			return false, errors.New("the server sent no pack")
		}
	}
	objects, err := readPackHeader(&pack)
	return err == nil && objects == 0, err
}
