package hostpath

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestOnlyWhatNoRoomCouldChooseIsSearched(t *testing.T) {
	top := Real(t.TempDir())
	t.Chdir(top)
	if out, err := exec.Command("sh", "-ec", `mkdir -p project/bin project2 links; printf '#!/bin/sh\necho $0' > project2/tool; chmod +x project2/tool
		cp project2/tool project/bin; ln -s project/bin alias; ln -s ../project/bin/tool links; ln -s ../project2 project/out; ln -s loop loop; ln -s project/later dangling`).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	writable := NewWritable(top + "/project")
	for dirs, want := range map[string]error{
		"@/project2": nil, "@/project/bin:@/loop:@/links:@/project2": nil,
		"@/project/bin": ErrChangeable, "@/alias": ErrChangeable, "@/links": ErrChangeable, "@/project/out": ErrChangeable,
		"project2": exec.ErrNotFound, "": exec.ErrNotFound,
	} {
		t.Setenv("PATH", strings.ReplaceAll(dirs, "@", top))
		if out, err := writable.Command(t.Context(), "tool").Output(); !errors.Is(err, want) || err == nil && string(out) != top+"/project2/tool\n" {
			t.Errorf("%s: got %q, %v", dirs, out, err)
		}
	}

	t.Setenv("LD_LIBRARY_PATH", top+"/project/absent:"+top+"/project2:lib:/lib;"+top+"/project:"+top+"/dangling:")
	t.Setenv("PYTHONPATH", top+"/alias")
	t.Setenv("NIX_PATH", "nixpkgs=flake:nixpkgs:"+top+"/project")
	got := slices.DeleteFunc(writable.Narrowed(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains([]string{"LD_LIBRARY_PATH", "PYTHONPATH", "NIX_PATH"}, name)
	})
	if slices.Sort(got); !slices.Equal(got, []string{"LD_LIBRARY_PATH=" + top + "/project2", "NIX_PATH=" + os.Getenv("NIX_PATH")}) {
		t.Errorf("got %q", got)
	}
}

func TestAnyFolderIsPassedOnWhole(t *testing.T) {
	folders := []string{"/a:b", "/c;d&f=e", "/%41 +\n\xff"}
	if got := decode(encode(folders)); !slices.Equal(got, folders) {
		t.Errorf("got %q", got)
	}
}

func TestTheZeroWritableTrustsNothing(t *testing.T) {
	t.Setenv("PATH", "/usr/bin:/bin")
	t.Setenv("GIT_EXEC_PATH", "/usr/lib/git-core")
	if _, err := NewWritable().LookPath("sh"); err != nil {
		t.Fatal(err)
	}
	for _, w := range []Writable{{}, Writable{}.With("/project")} {
		if err := w.Command(t.Context(), "sh", "-c", ":").Run(); !errors.Is(err, ErrChangeable) {
			t.Errorf("a program by its name: got %v", err)
		}
		if _, err := w.LookPath("/bin/sh"); !errors.Is(err, ErrChangeable) {
			t.Errorf("a program by its path: got %v", err)
		}
		if !w.Changeable("/etc/passwd") || w.Rewriter("/etc") == "" || w.SearchPath() != os.DevNull {
			t.Errorf("a file is trusted, or PATH is %q", w.SearchPath())
		}
		if env := strings.Join(w.Environ(), "\n"); strings.Contains(env, "PATH=") {
			t.Errorf("a variable leads to programs:\n%s", env)
		}
	}
}

func TestAnInheritedFolderIsNeverSearched(t *testing.T) {
	project := Real(t.TempDir())
	if err := os.WriteFile(project+"/tool", []byte("#!/bin/sh\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", project)
	if _, err := NewWritable().LookPath("tool"); err != nil {
		t.Fatal(err)
	}
	t.Setenv(inheritedVar, encode([]string{project}))
	if _, err := NewWritable().LookPath("tool"); !errors.Is(err, ErrChangeable) {
		t.Errorf("got %v", err)
	}
}

func TestNothingIsTrustedUntilASetIsInherited(t *testing.T) {
	t.Setenv("PATH", "/usr/bin:/bin")
	t.Setenv(inheritedVar, "")
	if _, err := Inherited().LookPath("sh"); err != nil {
		t.Errorf("with an empty set: %v", err)
	}
	os.Unsetenv(inheritedVar)
	if _, err := Inherited().LookPath("sh"); !errors.Is(err, ErrChangeable) {
		t.Errorf("with none: got %v", err)
	}
}
