//go:build !asmac

package room

import "github.com/agent-room/room/internal/boundary/kubernetes"

var (
	recoverPods  = kubernetes.Recover
	podCluster   = kubernetes.Identity
	podIDs       = kubernetes.IDs
	checkPodName = kubernetes.CheckName
)
