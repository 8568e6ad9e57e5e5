package cloud

import (
	"maps"
	"strings"
	"testing"
)

const someProfiles = `# mine
[default]
region = us-east-1
[ profile  "work" ] ; the office
region = eu-west-1 # Ireland
s3 =
  region = us-west-2
AWS_Secret_Access_Key=a#b=
[profile work-2]
region = ap-south-1
`

func isWork(section string) bool { return section == "profile work" }

func TestAProfileReadsTheSameAsPeopleSaveIt(t *testing.T) {
	want := map[string]string{"region": "eu-west-1", "aws_secret_access_key": "a#b="}
	for _, end := range []string{"\n", "\r\n", "\r", " \n\n", "\n\t"} {
		if got := parseINI(strings.ReplaceAll(someProfiles, "\n", end), isWork); !maps.Equal(got, want) {
			t.Errorf("%q: got %v", end, got)
		}
	}
}

func FuzzAnotherProfileChangesNothing(f *testing.F) {
	f.Add(someProfiles)
	f.Fuzz(func(t *testing.T, content string) {
		if !maps.Equal(parseINI(content, isWork), parseINI(content+"\n[other]\nregion = elsewhere", isWork)) {
			t.Error("it has")
		}
	})
}
