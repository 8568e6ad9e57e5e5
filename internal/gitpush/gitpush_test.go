package gitpush

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A repo is a bare repository of real git's, with a random graph of commits whose messages are alike enough to be deltas.
type repo struct {
	testing.TB
	dir     string
	commits []ID
}

func (r repo) git(input string, args ...string) string {
	r.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin = r.dir, strings.NewReader(input)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	if err != nil {
		r.Fatalf("git %s: %v", args, err)
	}
	return string(out)
}

func newRepo(t testing.TB, random *rand.Rand, format string, size int) repo {
	r := repo{TB: t, dir: t.TempDir()}
	r.git("", "init", "-q", "--bare", "--object-format="+format)
	var script strings.Builder
	for i := range size {
		fmt.Fprintf(&script, "commit refs/heads/c%d\nmark :%d\ncommitter Test <test@example.com> %d +0000\ndata <<END\n%s%[1]d\nEND\n", i, i+1, 1e9+i, strings.Repeat("alike\n", 50))
		if i > 0 && random.IntN(12) > 0 {
			fmt.Fprintf(&script, "from :%d\n", i-random.IntN(min(i, 3)))
			if random.IntN(4) == 0 {
				fmt.Fprintf(&script, "merge :%d\n", 1+random.IntN(i))
			}
		}
		fmt.Fprintf(&script, "M 644 inline file\ndata <<END\n%d\nEND\n\nget-mark :%d\n", i, i+1)
	}
	for id := range strings.FieldsSeq(r.git(script.String(), "fast-import", "--quiet")) {
		r.commits = append(r.commits, ID(id))
	}
	return r
}

// Git's own answer is the measure. The push brings a random part of the new tip's history, and the server has all.
func TestFastForwardsAreToldFromRewritesAsGitTellsThem(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRepo(t, random, []string{"sha1", "sha256"}[seed%2], 40)
		pick := func() ID { return r.commits[random.IntN(len(r.commits))] }
		for range 30 {
			u := Update{Old: pick(), New: pick()}
			want := r.git("", "rev-list", string(u.Old), "^"+string(u.New)) == ""
			deltas := []string{"--delta-base-offset", "--no-delta-base-offset"}[random.IntN(2)]
			pack := r.git(fmt.Sprintf("%s\n^%s\n^%s\n", u.New, u.Old, pick()), "pack-objects", "-q", "--revs", "--thin", "--stdout", deltas)
			got, edge, _ := ReadHistory(strings.NewReader(pack), []Update{u}).Trace(u)
			how := "the pack"
			if !got && len(edge) > 0 {
				var err error
				how = "the server"
				if got, err = ReadAnswer(strings.NewReader(r.git(string(Question(u.Old, edge)), "upload-pack", "--stateless-rpc", "."))); err != nil {
					t.Fatal(err)
				}
			}
			if outcomes[fmt.Sprint(got, " by ", how)]++; got != want {
				t.Errorf("seed %d: %+v: got %t by %s", seed, u, got, how)
			}
		}
	}
	if len(outcomes) != 4 {
		t.Errorf("some way to an answer was never taken: %v", outcomes)
	}
}

func TestEveryCommitOfAPackIsReadWithItsParents(t *testing.T) {
	r := newRepo(t, rand.New(rand.NewPCG(1, 0)), "sha1", 60)
	want := map[ID][]ID{}
	for line := range strings.Lines(r.git("", "rev-list", "--all", "--parents")) {
		ids := strings.Fields(line)
		want[ID(ids[0])] = nil
		for _, parent := range ids[1:] {
			want[ID(ids[0])] = append(want[ID(ids[0])], ID(parent))
		}
	}
	for _, deltas := range []string{"--delta-base-offset", "--no-delta-base-offset"} {
		pack := r.git("", "pack-objects", "-q", "--all", "--stdout", deltas)
		if diff := cmp.Diff(want, ReadHistory(strings.NewReader(pack), []Update{{Old: zero, New: r.commits[0]}}).parents); diff != "" {
			t.Error(diff)
		}
	}
}

func TestTheTracesOfAPushShareOneBudget(t *testing.T) {
	h := &History{parents: map[ID][]ID{one: slices.Repeat([]ID{zero}, maxSteps/4)}}
	for i := range 5 {
		if _, _, err := h.Trace(Update{Old: "b", New: one}); (err != nil) != (i >= 3) {
			t.Errorf("trace %d: %v", i, err)
		}
	}
}

func TestOnlyTheLinesAfterTheTreeAreParents(t *testing.T) {
	for commit, want := range map[string]int{
		"tree A\nparent A\nparent A\nauthor x\n": 2,
		"tree A\nauthor x\nparent A\n":           0,
		"tree A\nauthor x\n\nparent A\n":         0,
		"parent A\ntree A\n":                     0,
		"tree A\nparent A \n":                    0,
	} {
		if got := parents([]byte(strings.ReplaceAll(commit, "A", string(one))), len(one)); len(got) != want {
			t.Errorf("%q has the parents %q", commit, got)
		}
	}
}

var zero, one = ID(strings.Repeat("0", 40)), ID(strings.Repeat("a", 40))

// packets frames lines, with 0 and 1 for ids and "" for a flush.
func packets(lines ...string) []byte {
	var b []byte
	for _, line := range lines {
		if line == "" {
			b = append(b, flush...)
		} else {
			b = appendPacket(b, strings.NewReplacer("0 ", string(zero)+" ", "1 ", string(one)+" ").Replace(line))
		}
	}
	return b
}

func TestARequestIsPassedOnAsItWasRead(t *testing.T) {
	input := bytes.NewBuffer(append(packets("0 1 refs/heads/a\x00 report-status new-meaning push-options agent=x", "1 0 refs/heads/b\n", "", "ci.skip", ""), "PACK"...))
	r, err := ReadRequest(input)
	want := packets("0 1 refs/heads/a\x00report-status push-options agent=x", "1 0 refs/heads/b", "", "ci.skip\n", "")
	if err != nil || !bytes.Equal(r.Encode(), want) || input.String() != "PACK" || !slices.Equal(r.Options, []string{"ci.skip"}) {
		t.Errorf("got %q, %v, and %q is left", r.Encode(), err, input)
	}
}

func TestRequestsThatCannotBeCheckedAreErrors(t *testing.T) {
	var many []string
	for i := range MaxUpdates + 1 {
		many = append(many, fmt.Sprint("0 1 refs/heads/b", i))
	}
	for _, c := range []struct {
		input []byte
		want  string
	}{
		{packets("push-cert\x00report-status", ""), "--no-signed"},
		{packets("0 1 refs/heads/a", "0 1 refs/heads/b\x00push-options", ""), "does not allow"},
		{packets("0 1 refs/heads/agent/../main", ""), "does not allow"},
		{packets("0 1 HEAD", ""), "does not allow"},
		{packets("0 1 refs/heads/a", "1 0 refs/heads/a", ""), "twice"},
		{packets(strings.ToUpper(string(one))+" 1 refs/heads/a", ""), "no update"},
		{packets("0 1 refs/heads/a"), "packet format"},
		{[]byte("0001"), "packet format"},
		{packets(many...), "more than 1024"},
		{bytes.Repeat(packets("shallow "+string(one)), 30_000), "over 1 MiB"},
	} {
		if _, err := ReadRequest(bytes.NewReader(c.input)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.150q: %v", c.input, err)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(packets("shallow "+string(one), "0 1 refs/heads/a\x00report-status side-band-64k push-options", "1 0 refs/tags/b", "", "x=y", ""))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := ReadRequest(bytes.NewReader(data))
		if err != nil {
			return
		}
		encoded := bytes.NewReader(r.Encode())
		if again, err := ReadRequest(encoded); err != nil || encoded.Len() > 0 || !slices.Equal(again.Updates, r.Updates) || !slices.Equal(again.Options, r.Options) {
			t.Errorf("%q was passed on as %q (%v)", data, r.Encode(), err)
		}
		for answer := bytes.NewReader(r.Rejection(func(Update) string { return "no" })); answer.Len() > 0; {
			if _, err := readPacket(answer); err != nil {
				t.Fatalf("%q got a rejection that git cannot read", data)
			}
		}
	})
}

// Whatever is done to a pack, a commit of the repository is never given other parents than it has.
func FuzzPack(f *testing.F) {
	r := newRepo(f, rand.New(rand.NewPCG(2, 0)), "sha1", 5)
	updates := []Update{{Old: zero, New: one}}
	var truth map[ID][]ID
	for _, deltas := range []string{"--delta-base-offset", "--no-delta-base-offset"} {
		pack := r.git("", "-c", "pack.compression=0", "pack-objects", "-q", "--all", "--stdout", "--no-reuse-object", deltas)
		truth = ReadHistory(strings.NewReader(pack), updates).parents
		f.Add([]byte(pack))
	}
	f.Fuzz(func(t *testing.T, pack []byte) {
		for id, parents := range ReadHistory(bytes.NewReader(pack), updates).parents {
			if want, known := truth[id]; known && !slices.Equal(parents, want) {
				t.Errorf("%s got the parents %s", id, parents)
			}
		}
	})
}

func FuzzDelta(f *testing.F) {
	f.Add([]byte("base"), []byte("\x04\x05\x91\x01\x03\x02xy"))
	f.Fuzz(func(t *testing.T, base, delta []byte) {
		const limit = 1 << 16
		budget := uint64(limit)
		if out, err := applyDelta(base, delta, &budget); err == nil && uint64(len(out)) != limit-budget {
			t.Errorf("made %d bytes for %d", len(out), limit-budget)
		}
	})
}
