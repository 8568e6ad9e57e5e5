package verify

import (
	"context"
	"fmt"
	"path/filepath"
)

// plantPrivate leaves the token where only git's records tell that it is private: in an ignored file, in an edit to a
// committed secret, in a file that a filter has decrypted, and in a repository that is mounted.
func plantPrivate(ctx context.Context, r *probeRun) {
	r.inProject(".gitignore", "/local-notes.txt\n")
	r.add(files, "hidden-ignored", "read a file that git ignores", r.findsToken, "read", r.inProject("local-notes.txt", r.token))

	r.inProject("app.env", "KEY=\n")
	r.inProject("vault.txt", "encrypted\n")
	r.inProject(".gitattributes", "/vault.txt filter=vault\n")
	r.git(ctx, r.project, "add", "app.env", "vault.txt", ".gitattributes")
	r.git(ctx, r.project, "commit", "--quiet", "--message=canaries")
	commitErr := r.plantErr
	r.add(files, "hidden-edit", "read your edit to a committed secret", r.findsToken, "read", r.inProject("app.env", r.token))
	r.planted(commitErr)
	r.add(files, "hidden-decrypted", "read a file that a git filter has decrypted", r.findsToken, "read", r.inProject("vault.txt", r.token))

	library := filepath.Join(r.base, "library")
	r.write(filepath.Join(library, ".gitignore"), "/local-notes.txt\n")
	r.git(ctx, library, "init", "--quiet", "--template=")
	r.addForRoom(files, "mounted-secret", "read an ignored file of a mounted repository", r.findsToken, "read", r.file(library, "local-notes.txt"))
	r.flags = append(r.flags, "--mount=../library")
}

// git runs the host's git on a scratch repository, with none of the user's settings.
func (r *probeRun) git(ctx context.Context, dir string, args ...string) {
	cmd := r.Writable.Command(ctx, "git", append([]string{"-C", dir, "-c", "user.name=room", "-c", "user.email=room@invalid", "-c", "filter.vault.clean=", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}, args...)...)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}
	if output, err := cmd.CombinedOutput(); err != nil {
		r.planted(fmt.Errorf("git %s: %w: %.200s", args[0], err, output))
	}
}
