package hostpath

import (
	"slices"
	"testing"
)

func TestHostProgramsGetOnlyListedVariablesThatLeadToNoRoom(t *testing.T) {
	project := Real(t.TempDir())
	writable := NewWritable(project)
	t.Setenv(passVar, "ASKED_FOR,ASKED_IN_VAIN")
	for variable, want := range map[string]bool{
		"GNUPGHOME=/keys": true, "SSH_AUTH_SOCK=/agent": true, "AWS_PROFILE=work": true, "OP_SESSION_team=x": true, "LESS=-R": true,
		"HOME=" + project: true, "ASKED_FOR=1": true, "IN_COMMAND=1": true,
		"LD_PRELOAD=/usr/lib/a.so": false, "LD_AUDIT=a.so": false, "BASH_ENV=a": false, "NODE_OPTIONS=-r a": false, "UNKNOWN=1": false, "IN=1": false,
		"GIT_EXEC_PATH=" + project + "/bin": false, "GIT_SSH_COMMAND=ssh -F " + project + "/config": false,
		"LESSOPEN=|" + project + "/open %s": false, "ASKED_IN_VAIN=" + project: false,
	} {
		if got := slices.Contains(writable.Allowed([]string{variable}, `get "${IN_COMMAND}"`), variable); got != want {
			t.Errorf("%s: got %v", variable, got)
		}
	}
}
