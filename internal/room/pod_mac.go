//go:build darwin || asmac

package room

import (
	"context"

	"github.com/agent-room/room/internal/boundary"
)

func recoverPods(context.Context, boundary.Spec) error { return nil }

func podCluster(context.Context, boundary.Spec) (string, error) { return "", nil }

func podIDs() (uid, gid int) { return 0, 0 }

func monitorProgram(boundary.Spec) (string, error) { return "", nil }

func machineHasAgent(boundary.Spec, string) bool { return false }
