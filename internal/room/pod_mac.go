//go:build darwin || asmac

package room

import (
	"context"

	"github.com/agent-room/room/internal/boundary"
)

func recoverPods(context.Context, boundary.Spec) error { return nil }

func podCluster(context.Context, boundary.Spec) (string, error) { return "", CheckSystem(Kubernetes) }

func podIDs() (uid, gid int) { return 0, 0 }

func checkPodName(string) error { return CheckSystem(Kubernetes) }
