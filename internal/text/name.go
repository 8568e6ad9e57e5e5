package text

import (
	"fmt"
	"strings"
)

// CheckName refuses what cannot name a room, a snapshot or a secret. Each is also a file's name. The error shows it as shown.
func CheckName(what, name, shown string) error {
	const lettersAndDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	if name == "" || len(name) > 64 || !strings.Contains(lettersAndDigits, name[:1]) || strings.Trim(name, lettersAndDigits+"._-") != "" {
		return fmt.Errorf("bad %s %.80q: use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit", what, shown)
	}
	return nil
}

// Nearest gives the choice that word is most likely a slip for, or "".
func Nearest(word string, choices []string) string {
	best, least := "", min(3, len(word)/2+1)
	for _, choice := range choices {
		if len(word) > 2*len(choice)+2 {
			continue
		}
		if d := distance(word, choice); d < least {
			best, least = choice, d
		}
	}
	return best
}

// distance counts the insertions, deletions and replacements between two words.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
