package toolchain

import (
	"testing"

	"github.com/agent-room/room/internal/policy"
)

func TestOnlyNamesInARegistrysPathComeIn(t *testing.T) {
	for path, want := range map[string]string{
		"/artifactory/api/pypi/pypi-remote/simple":                      "",
		"/api/v4/projects/12345678/packages/pypi/simple":                "",
		"/MyCompany/_packaging/NuGetFeed@Release/maven2/":               "",
		"/repos/ubuntu2204/ppc64le/core:/xUbuntu_22.04":                 "",
		"/api/v4/projects/group%2Fproject/packages/npm":                 "",
		"/org/My%20Project/_packaging/feed/npm":                         "",
		"/org/0a1b2c3d-4e5f-6a7b-8c9d-0e1f2a3b4c5d/_packaging/feed/npm": "",
		"/Zk3Pq8LmN2xW7vRt/org/repo/python/simple":                      "/roomp0xxxxxxxxxx/org/repo/python/simple",
		"/0a1b2c3d-4e5f-6a7b-8c9d-0e1f2a3b4c5d/simple":                  "/roomp0xxxxxxxxxxxxxxxxxxxxxxxxxxxxxx/simple",
		"/t/plainword/made-up-token/s3cr3t/made-up-token/a":             "/t/roomp0xxx/roomp1xxxxxxx/roomp2/roomp1xxxxxxx/a",
		"/qwhdkzmvbxlrtpsnfjgy":                                         "/roomp0xxxxxxxxxxxxxx",
	} {
		q := &question{ecosystem: policy.Ecosystem{Name: "pypi"}}
		got := q.withoutTokens("", path)
		if hidden := want != ""; hidden && got != want || !hidden && got != path || hidden != (len(q.answer.Tokens) == 1) {
			t.Errorf("%s: got %s and %v", path, got, q.answer.Tokens)
		}
	}
}
