package room

import (
	"testing"

	"github.com/agent-room/room/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
