package gvisor

import (
	"strings"
	"testing"
)

func TestTheWarningOfBarriersIsNoFailureAndHidesNone(t *testing.T) {
	const warning = "W0101 00:00:00.000000       1 membarrier.go:49] membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) failed: operation not permitted\n"
	if err := explain(warning + warning); err != nil {
		t.Error(err)
	}
	if err := explain(warning + "running container: no luck\n"); err == nil || !strings.HasPrefix(err.Error(), "runsc: no luck;") {
		t.Errorf("got %v", err)
	}
}
