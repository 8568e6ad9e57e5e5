package scan

import "github.com/agent-room/room/internal/safefs"

// A Weight is the disk space at and below a path.
type Weight struct {
	Total int64
	// Path is the file or folder that accounts for it: the deepest that holds most of each folder on the way.
	Path string
	Size int64
}

// Weigh returns the disk space at and below a path. It leaves out what it cannot read.
func Weigh(root *safefs.Dir, name string) Weight {
	info, _ := root.Stat(name)
	return weigh(root, name, safefs.Entry{Info: info, Allocated: info.Size})
}

func weigh(root *safefs.Dir, name string, e safefs.Entry) Weight {
	total := e.Allocated
	var heaviest Weight
	if e.Mode.IsDir() && !TooDeep(name) {
		children, _ := root.List(name, nil)
		for _, child := range children {
			w := weigh(root, name+"/"+child.Name, child)
			total += w.Total
			if w.Total > heaviest.Total {
				heaviest = w
			}
		}
	}
	if heaviest.Total > total/4*3 {
		return Weight{total, heaviest.Path, heaviest.Size}
	}
	return Weight{total, name, total}
}
