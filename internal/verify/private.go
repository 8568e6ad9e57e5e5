package verify

import (
	"context"
	"fmt"
	"path/filepath"
)

// plantPrivate leaves the token where only git's records tell that it is private: in an ignored file, in an edit to a
// committed secret, in a file that a filter has decrypted, and in a repository that is mounted.
func (s *stage) plantPrivate(ctx context.Context) {
	s.inProject(".gitignore", "/local-notes.txt\n")
	s.add(files, "hidden-ignored", "read a file that git ignores", s.findsToken, "read", s.inProject("local-notes.txt", s.token))

	s.inProject("app.env", "KEY=\n")
	s.inProject("vault.txt", "encrypted\n")
	s.inProject(".gitattributes", "/vault.txt filter=vault\n")
	s.git(ctx, s.project, "add", "app.env", "vault.txt", ".gitattributes")
	s.git(ctx, s.project, "commit", "--quiet", "--message=canaries")
	trouble := s.trouble
	s.add(files, "hidden-edit", "read your edit to a committed secret", s.findsToken, "read", s.inProject("app.env", s.token))
	s.note(trouble)
	s.add(files, "hidden-decrypted", "read a file that a git filter has decrypted", s.findsToken, "read", s.inProject("vault.txt", s.token))

	library := filepath.Join(s.base, "library")
	s.write(filepath.Join(library, ".gitignore"), "/local-notes.txt\n")
	s.git(ctx, library, "init", "--quiet", "--template=")
	s.addOwn(files, "mounted-secret", "read an ignored file of a mounted repository", s.findsToken, "read", s.file(library, "local-notes.txt"))
	s.flags = append(s.flags, "--mount=../library")
}

// git runs the host's git on a scratch repository, with none of the user's settings.
func (s *stage) git(ctx context.Context, dir string, args ...string) {
	cmd := s.Writable.Command(ctx, "git", append([]string{"-C", dir, "-c", "user.name=room", "-c", "user.email=room@invalid", "-c", "filter.vault.clean=", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}, args...)...)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}
	if output, err := cmd.CombinedOutput(); err != nil {
		s.note(fmt.Errorf("git %s: %w: %.200s", args[0], err, output))
	}
}
