package hostpath

import (
	"os"
	"strings"
)

// Interpreter returns NAME if the file starts with #!/usr/bin/env NAME, or else "".
func Interpreter(file string) string {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	head := make([]byte, 128)
	n, _ := f.Read(head)
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	if words := strings.Fields(line); len(words) == 2 && words[0] == "#!/usr/bin/env" && !strings.Contains(words[1], "/") {
		return words[1]
	}
	return ""
}
